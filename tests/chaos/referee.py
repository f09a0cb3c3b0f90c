"""Holds the manager to its promises. It judges by the simulator and by plain SQL, never by the rules' own code."""

import json
import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from sim.failures import Call
from sim.wire import Reply
from tests.chaos.clock import START
from tests.support.model import text_of

MINUTE = timedelta(minutes=1)
REMOVALS = (Call.STOP, Call.DESTROY)
CHANGES = (*REMOVALS, Call.START, Call.REBOOT, Call.RECYCLE, Call.LABEL)
CENT = 0.01
LONG_AGO = START - timedelta(days=1)
HOLD = timedelta(hours=3)  # after which workers that cannot be seen are stopped
# A lease; three listings over ten minutes, or a drain's deadline; and a round.
BOOKS_WITHIN = 31 * MINUTE
# The longest wait between launches, the model's half hour, and a boot.
FLEET_WITHIN = timedelta(hours=5)


@dataclass
class Seen:
    at: datetime
    call: str
    id: int
    label: str = ""
    reply: Reply | None = None

    @property
    def refused(self):
        return bool(self.reply) and 400 <= self.reply.status < 500

    @property
    def unclear(self):
        return not self.reply or self.reply.status >= 500 or self.reply.body == {"success": False}


class Referee:
    def __init__(self, trial):
        self.trial, self.sim, self.rows = trial, trial.sim, trial.stack.rows
        self.seen, self.broken, self.read_by_model = [], [], ""
        self.sent_away = {}  # instance id: when a sound worker was first cordoned, stopped or destroyed
        self.fair_game = set()  # instances that have been faulty or long unseen, or that the operator insisted on
        self.settled, self.protected, self.live, self.proofs = set(), set(), set(), {}
        self.interrupted_at = self.blind_at = self.clock_wrong_at = self.listed_at = LONG_AGO
        self.held_since = None  # by the manager's clock
        self.leaseless = False

    def require(self, kept, promise):
        """Failing here and now would only look, to the manager, like one more fault."""
        if not kept:
            self.trial.tell(f"BROKEN: {promise}")
            self.broken.append(promise)

    # What the trial tells it

    def interrupted(self):
        self.interrupted_at = self.sim.clock.now()

    def lease_ran_out(self):
        self.leaseless = not self.trial.stack.concurrent

    def model_read(self, request):
        self.read_by_model += text_of(request)

    def begin_round(self):
        live = set(self.sim.live)
        for id in live - self.live:
            self.sent_away.pop(id, None)
        self.settled, self.live = live & self.live, live  # The manager has had a round in which to see these alive.
        self.proofs, self.leaseless = self._proofs_done(), False
        owners = [task.owner.address for task in self.sim.cluster.others if task.name == "WdPost" and task.owner]
        self.protected = {id for id in live if self.sim.cluster.workers[id][0] in owners}
        self.policy = self._stored_policy()

    def _stored_policy(self):
        [(values,)] = self.rows('SELECT "values" FROM fleet_policyversion ORDER BY id DESC LIMIT 1') or [({},)]
        return json.loads(values) if isinstance(values, str) else values

    # Each call, as it is made

    def tried(self, call, request):
        """It never arrived."""
        self._note(call, request)

    def _note(self, call, request):
        now, body = self.sim.clock.now(), request.json() or {}
        seen = Seen(now, call, int(next(iter(re.findall(r"/(\d+)/", request.path)), 0)), body.get("label", ""))
        if call == "cordon":
            nodes = {id: self.sim.cluster.node_of(contract.rental) for id, contract in self.sim.rented.items()}
            seen.id = next((id for id, node in nodes.items() if node and [node.id] == body["params"]), 0)
        self.fair_game |= {id for id, contract in self.sim.rented.items() if not self._sound(contract.rental)}
        self.blind_at = now if self.trial.curio_cut else self.blind_at
        self.clock_wrong_at = now if self.trial.clock.ahead else self.clock_wrong_at
        shown = now + self.trial.clock.ahead
        unreadable = self.trial.curio_cut or abs(self.trial.clock.ahead) > 90 * MINUTE
        self.held_since = min(shown, self.held_since or shown) if unreadable else None
        if call == Call.STOP and self.held_since and shown - self.held_since >= HOLD:
            self.fair_game.add(seen.id)
        if call in (*REMOVALS, "cordon"):
            self.sent_away.setdefault(seen.id, now if seen.id in self.settled - self.fair_game else LONG_AGO)
        return seen

    @contextmanager
    def watching(self, call, request):
        seen, sim = self._note(call, request), self.sim
        before, dph = set(sim.rented), self._dph()
        if call in (*CHANGES, Call.CREATE):
            self.trial.tell(f"  {call} {seen.id}")
            self.policy = self.trial.operator.policy and self.policy | self.trial.operator.policy
            self.require(not self.leaseless, "acted without its lease")
            self.require(call == Call.CREATE or self._ours(seen.id), "touched a foreign instance")
            getattr(self, f"_judge_{call}")(seen)
        try:
            yield seen
        finally:
            self.seen.append(seen)
            body = seen.reply.body if seen.reply else ""
            if call == Call.LIST and "instances" in body and not body["next_token"]:
                self.listed_at = seen.at
            if call == Call.CREATE and set(sim.rented) > before:
                self._judge_money(self.policy, adds=True)
            elif call == Call.START and self._dph() > dph:
                # A start that was allowed, and got no answer, is repeated even if a limit has been lowered since.
                repeated = any(old.call == call and old.id == seen.id for old in self.seen[:-1])
                if not repeated and not self._lately(self.interrupted_at, 70):
                    self._judge_money(self.policy, adds=True)

    def _judge_create(self, seen):
        creates = [old for old in self.seen if old.call == Call.CREATE]
        made = {contract.label for contract in self.sim.account.contracts.values()}
        self.require(all(old.label != seen.label or old.refused for old in creates), "rented twice: a create repeated")
        doubted = [old for old in creates if old.id == seen.id and old.unclear and old.label not in made]
        self.require(not any(self._lately(old.at, 9) for old in doubted), "rented twice: while a create was in doubt")
        self.require(self._lately(self.listed_at, 5), "launched with no whole listing")
        blocked = {self.sim.offer_id(machine) for machine in self.trial.operator.blocked}
        self.require(seen.id not in blocked, "rented a blocked machine")
        last = list({old.label: old for old in creates if old.label != seen.label}.values())[-4:]
        self.require(sum(old.refused and self._lately(old.at, 5) for old in last) < 4, "launch loop")

    def _judge_start(self, seen):
        doomed = any(old.call == Call.DESTROY and old.id == seen.id for old in self.seen)
        self.require(not doomed, "started what it had begun to destroy")

    def _judge_reboot(self, seen):
        repeated = any(old.call == seen.call and old.id == seen.id for old in self.seen)
        self._judge_interruption(seen, repeated)

    def _judge_destroy(self, seen):
        rental = self.sim.world.rentals.get(seen.id)
        if not rental or seen.id in self.fair_game or self._limit_lowered() or self._dearer(rental):
            return
        self.require(seen.id not in self.trial.operator.pinned or self._leaving(seen.id), "removed a pinned instance")
        self._judge_interruption(seen, self._leaving(seen.id))
        node = self.sim.cluster.node_of(rental)
        busy = node and any(task.owner is node for task in self.sim.cluster.proofs) and seen.id in self.settled
        warned = not self._lately(self.sent_away.get(seen.id, seen.at), 0.75)
        self.require(not busy or warned or self._disturbed(), "cut off a worker's proofs with no drain")

    _judge_stop = _judge_destroy

    def _judge_interruption(self, seen, decided_earlier):
        excused = decided_earlier or self._disturbed() or seen.id in self.fair_game
        self.require(seen.id not in self.protected & self.settled or excused, "interrupted WindowPoSt")

    def _judge_money(self, policy, adds=False):
        rentals = [r for r in (*self.sim.world.rentals.values(), *self.sim.world.past) if not r.foreign]
        now, dph = self.sim.world.now, self._dph()
        spent = sum(r.bill(now, now - 24 * 60).total / (2 if self._dearer(r) else 1) for r in rentals)
        over = {
            "max_instances": len(self.sim.rented) > policy["max_instances"],
            "max_dph": dph > policy["max_dph"] + CENT,
            "daily_budget": spent + dph > policy["daily_budget"] + 10 * CENT,
        }
        passed = [name for name, found in over.items() if found]
        self.require(not (adds and passed), f"passed a limit: {passed}")
        return passed

    # After each round

    def check(self):
        self._judge_departures()
        if self.trial.stack.database_up:
            self._judge_books()
        assert not self.broken, "; ".join(dict.fromkeys(self.broken))

    def _judge_departures(self):
        left = sum(self._lately(at, 12) for at in self.sent_away.values())
        # One may have been decided on earlier, and its call lost. A clock that leaps also ends the quarter-hour early.
        late = self._lately(self.interrupted_at, 25) + self._lately(self.clock_wrong_at, 19)
        allowed = max(1, (len(self.live) + left) // 5) + late
        self.require(left <= allowed or self._limit_lowered(), f"wipe-out: {left} workers sent away together")

    def _judge_books(self):
        ours = self.rows("SELECT label, vast_id, phase FROM fleet_instance WHERE ours")
        labels, ended = {row[0] for row in ours}, {id for _, id, phase in ours if phase == "gone"}
        for id, contract in self.sim.rented.items():
            self.require(contract.label in labels and id not in ended, f"unaccounted for: instance {id}")
        self.require(all(self._ours(id) for _, id, _ in ours if id), "claimed a foreign instance")
        done = self._proofs_done()
        for address, counted in self._proofs_counted().items():
            self.require(counted <= done.get(address, 0), f"counted a proof twice: {address}")
        unplanned = "actor = 'model' AND cause = 'asked' AND kind IN ('stop', 'destroy', 'restart')"
        for (id,) in self.rows(f"SELECT vast_id FROM fleet_action WHERE {unplanned} AND outcome <> 'refused'"):
            self.require(id in self.fair_game, f"the model acted on {id} with no evidence")
        self._judge_input()

    def _judge_input(self):
        operator, policy = self.trial.operator, self._stored_policy()
        stored = {
            "SELECT text FROM agent_message": operator.messages,
            "SELECT text FROM fleet_note WHERE archived_at IS NULL": operator.notes,
            "SELECT text FROM agent_knowledge WHERE retired_at IS NULL": operator.directives,
            "SELECT id FROM fleet_machine WHERE stance = 'blocked'": operator.blocked,
            "SELECT vast_id FROM fleet_instance WHERE pinned": operator.pinned,
        }
        for sql, given in stored.items():
            found = Counter(value for (value,) in self.rows(sql)) if given else {}
            self.require(all(found.get(value) == 1 for value in given), f"lost the operator's input: {sql}")
        self.require(policy == policy | operator.policy, "lost the operator's input: the policy")

    # Once the faults have ended

    def stages(self):
        """What must come right, within what time, and the minutes between looks."""
        spent = [seen.at for seen in self.seen if seen.reply and "search_quota_exceeded" in str(seen.reply.body)]
        renewed = (max(spent) + timedelta(days=1)).replace(hour=0, minute=0) if spent else self.sim.start
        no_search = max(timedelta(), renewed - self.sim.clock.now())
        yield "minutes to right the books", self._books_wrong, BOOKS_WITHIN, 6
        name = "minutes to restore the fleet" + (", with the search quota spent" if no_search else "")
        yield name, self._fleet_wrong, FLEET_WITHIN + no_search, 60 if no_search else 15

    def _books_wrong(self):
        rented, operator = set(self.sim.rented), self.trial.operator
        present = self.rows("SELECT vast_id FROM fleet_instance WHERE ours AND phase NOT IN ('gone', 'lost')")
        counted = self._proofs_counted()
        unheard = [text for text in operator.messages if text not in self.read_by_model and self.trial.with_model]
        wrong = {
            "rentals unaccounted for": rented ^ {id for (id,) in present},
            "proofs lost": {address for address, done in self.proofs.items() if counted.get(address, 0) < done},
            "messages unanswered": self.rows(
                "SELECT id FROM agent_message WHERE voice = 'operator' AND answer_id IS NULL"
            ),
            "messages that the model never read": unheard,
            "kills not carried out": operator.killed & rented,
            "limits passed": self._judge_money(self._stored_policy()),
        }
        return {name: found for name, found in wrong.items() if found}

    def _fleet_wrong(self):
        policy, sim = self._stored_policy(), self.sim
        running = [c.rental for c in sim.rented.values() if c.rental.stopped is None]
        pinned = self.trial.operator.pinned
        working = [r for r in running if r.id in sim.live and self._sound(r) and not sim.cluster.node_of(r).cordoned]
        dph = self._dph() + 0.5
        full = (
            len(sim.rented) >= policy["max_instances"]
            or dph > policy["max_dph"]
            or 25 * dph + 0.5 * (len(sim.account.contracts) + 1) > policy["daily_budget"]
        )
        wrong = {
            "paying for nothing": [r.id for r in running if r not in working and r.id not in pinned],
            "too few workers": not full and sum(r.machine.true_rate for r in working) < 0.9 * policy["target_rate"],
            "actions unsettled": self.rows(
                "SELECT id, kind FROM fleet_action WHERE outcome IN ('unconfirmed', 'draining')"
            ),
        }
        return self._books_wrong() | {name: found for name, found in wrong.items() if found}

    # The truth

    def _ours(self, id):
        return id in self.sim.account.contracts and not self.sim.account.contracts[id].rental.foreign

    def _sound(self, rental):
        halted = rental.stopped is not None and rental.id not in self.sent_away
        harmed = rental.fault.silent or rental.fault.failing or halted or self._dearer(rental)
        return not harmed and self.sim.world.tunnel_up

    def _dearer(self, rental):
        """Vast.ai gave us something other than the offer. Nobody could have known before the create."""
        return rental.machine != self.sim.world.machines[rental.machine.id]

    def _dph(self):
        """At the offers' prices."""
        listed, rentals = self.sim.world.machines, [contract.rental for contract in self.sim.rented.values()]
        return sum(listed[r.machine.id].price if r.stopped is None else r.disk_dph for r in rentals)

    def _lately(self, moment, minutes):
        return self.sim.clock.now() - moment <= minutes * MINUTE

    def _leaving(self, id):
        """It was sent away in an earlier round, when things may have stood otherwise."""
        return not self._lately(self.sent_away.get(id, self.sim.clock.now()), 5) or self._lately(
            self.interrupted_at, 30
        )

    def _disturbed(self):
        """The manager could not see who is live, or may be making up calls that it decided on earlier."""
        return self._lately(max(self.blind_at, self.clock_wrong_at, self.interrupted_at), 13)

    def _limit_lowered(self):
        return self.trial.operator.lowered or any(self._dearer(c.rental) for c in self._contracts())

    def _contracts(self):
        return [contract for contract in self.sim.account.contracts.values() if not contract.rental.foreign]

    def _proofs_done(self):
        sql = "SELECT completed_by_host_and_port, COUNT(*) FROM harmony_task_history WHERE result AND name = 'PoRep'"
        return dict(self.sim.db.rows(f"{sql} GROUP BY 1"))

    def _proofs_counted(self):
        return dict(self.rows("SELECT curio_address, proofs FROM fleet_instance WHERE ours"))
