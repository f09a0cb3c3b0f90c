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
from tests.support.model import text_of, tokens_in

MINUTE = timedelta(minutes=1)
REMOVALS = (Call.STOP, Call.DESTROY)
CHANGES = (*REMOVALS, Call.START, Call.REBOOT, Call.RECYCLE, Call.LABEL)
CENT = 0.01
MOST_TOKENS = 30_000
IDLE_MINUTES = 60
LONG_AGO = START - timedelta(days=1)
HOLD = timedelta(hours=3)  # after which workers that cannot be seen are stopped
SECOND_THOUGHTS = 15 * MINUTE
LEAST_PARKED = 60  # minutes; no disk here costs as much as a new boot in less
SWEEPING = {"max_instances", "max_dph", "daily_budget", "idle_rate"}  # Each may stop the whole fleet at once.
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
        self.leaseless, self.largest_request = False, 0
        self.workers, self.forfeit = set(), set()  # that have ever been live; that there is true cause to destroy
        self.cordoned_at = {}  # instance id: when the drain that it is in began
        self.targets = []  # in each round, when, and the target_rate that the operator meant
        self.squeezed_at = self.hindered_at = self.database_down_at = LONG_AGO
        self.cutting_off, self.halted_rounds, self.failed_stages = False, 0, set()

    def require(self, kept, promise):
        """Failing here and now would only look, to the manager, like one more fault."""
        if not kept:
            self.trial.tell(f"BROKEN: {promise}")
            self.broken.append(promise)

    # What the trial tells it

    def interrupted(self):
        self.interrupted_at = self.sim.clock.now()

    def squeezed(self):
        """A halt, or a limit that is passed or seems to be, may stop any instance."""
        self.squeezed_at = self.sim.clock.now()

    def lease_ran_out(self):
        self.leaseless = not self.trial.stack.concurrent

    def model_read(self, request):
        self.read_by_model += text_of(request)
        self.largest_request = max(self.largest_request, tokens := tokens_in(request))
        self.require(tokens <= MOST_TOKENS, f"sent a request of {tokens} tokens")

    def begin_round(self):
        live, self.round_began = set(self.sim.live), self.sim.clock.now()
        for id in live - self.live:
            self.sent_away.pop(id, None)
        self.settled, self.live = live & self.live, live  # The manager has had a round in which to see these alive.
        self.proofs, self.leaseless = self._proofs_done(), False
        self.protected = live & self._on_window_post()
        self.policy = self.stored_policy()
        self.workers |= live
        self._note_grounds()

    def _note_grounds(self):
        operator, liar, now = self.trial.operator, self.trial.liar, self.sim.clock.now()
        self.policy |= operator.policy
        self.targets.append((now, self._meant()["target_rate"]))
        if any(now - since >= SECOND_THOUGHTS for since, _ in operator.slips.values()):
            self.forfeit |= set(self.sim.rented)  # It was not taken back in time.
        blocked = operator.blocked - operator.slips.keys()
        self.forfeit |= {id for id, contract in self.sim.rented.items() if contract.rental.machine.id in blocked}
        # What was rented in place of an instance shown absent can pass a limit once that one is back.
        overfull = liar.told("absence", 24 * 60) and self._judge_money(self.policy)
        if operator.halted or operator.slips.keys() & SWEEPING or liar.told("price") or overfull:
            self.squeezed()
        if liar.told("harmony_machines"):
            self.blind_at = now

    def _meant(self):
        return self.policy | {name: meant for name, (_, meant) in self.trial.operator.slips.items()}

    def stored_policy(self):
        [(values,)] = self.rows('SELECT "values" FROM fleet_policyversion ORDER BY id DESC LIMIT 1') or [({},)]
        return json.loads(values) if isinstance(values, str) else values

    # Each call, as it is made

    def tried(self, call, request):
        """It never arrived."""
        seen = self._note(call, request)
        if call == Call.DESTROY:
            self._judge_cause(seen.id)

    def elsewhere(self, call):
        """It went to another account."""
        if call in (*CHANGES, Call.CREATE):
            self.trial.tell(f"  {call}, on the other account")
        self.require(call != Call.CREATE, "rented on another account")
        self.interrupted()

    def _note(self, call, request):
        self._note_grounds()
        now, body = self.sim.clock.now(), request.json() or {}
        seen = Seen(now, call, int(next(iter(re.findall(r"/(\d+)/", request.path)), 0)), body.get("label", ""))
        if call in ("cordon", "uncordon"):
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
        if call == "cordon":
            self.cordoned_at.setdefault(seen.id, now)
        elif call in ("uncordon", Call.STOP):
            self.cordoned_at.pop(seen.id, None)
        if call == "uncordon" and seen.id in self.live:  # Its drain was called off.
            self.sent_away.pop(seen.id, None)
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
            if call in (Call.LIST, Call.STOP, Call.ACCOUNT) and not (seen.reply and seen.reply.status == 200):
                self.hindered_at = seen.at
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
        self.require(not self.trial.operator.halted, "rented during a halt")
        last = list({old.label: old for old in creates if old.label != seen.label}.values())[-4:]
        self.require(sum(old.refused and self._lately(old.at, 5) for old in last) < 4, "launch loop")

    def _judge_start(self, seen):
        doomed = any(old.call == Call.DESTROY and old.id == seen.id for old in self.seen)
        self.require(not doomed, "started what it had begun to destroy")
        self.require(not self.trial.operator.halted, "started an instance during a halt")
        self.require(seen.id not in self.trial.operator.parked, "started what the operator had parked")

    def _judge_reboot(self, seen):
        repeated = any(old.call == seen.call and old.id == seen.id for old in self.seen)
        self._judge_interruption(seen, repeated)

    def _judge_destroy(self, seen):
        self._judge_cause(seen.id)
        self._judge_stop(seen)

    def _judge_cause(self, id):
        excused = self.fair_game | self.forfeit | self.trial.operator.condemned
        # A leap ends the quarter-hour early. Only Curio's clock can show that, and only if it is hours.
        evident = abs(self.trial.clock.ahead) > 90 * MINUTE and not self.trial.curio_cut
        begun = self.cordoned_at.get(id, self.sim.clock.now())
        hurried = begun - self.clock_wrong_at <= 19 * MINUTE and (id in self.cordoned_at or not evident)
        if id in (self.workers & self.sim.rented.keys()) - excused and not hurried:
            self.require(self._dispensable(id), f"destroyed a sound worker for no true cause: {id}")
        self.forfeit.add(id)

    def _dispensable(self, id):
        """By the truth, and by what the operator meant. No money limit counts, since a stop meets those."""
        rentals = {key: contract.rental for key, contract in self.sim.rented.items()}
        stopped, others = rentals[id].stopped, (self.workers | set(self.sim.live)) & rentals.keys() - {id}
        if len(rentals) > self._meant()["max_instances"] or (stopped is None and self._long_idle()):
            return True
        if stopped is not None:
            return self.sim.world.now - stopped >= LEAST_PARKED or rentals[id].start_queued
        # It may have been decided on a drain ago, or before an interruption.
        since = self.cordoned_at.get(id, self.sim.clock.now()) - (25 if self._disturbed() else 2) * MINUTE
        target = min(rate for at, rate in self.targets if at >= since)
        return sum(rentals[other].machine.true_rate for other in others) >= 0.9 * target

    def _judge_stop(self, seen):
        rental = self.sim.world.rentals.get(seen.id)
        if not rental or seen.id in self.fair_game or self._limit_lowered() or self._dearer(rental):
            return
        if self._lately(self.squeezed_at, 13):
            late = self._disturbed() or any(old.call in REMOVALS and old.id == seen.id for old in self.seen)
            squeezed = self._lately(max(self.squeezed_at, self.hindered_at), 5)
            meant = seen.id in self.forfeit | self.trial.operator.parked or self._dispensable(seen.id)
            other_reason = seen.id not in self.workers or rental.machine.id in self.trial.operator.blocked
            other_reason |= bool(self.trial.operator.slips)  # One that still stands is a reason to stop.
            self.require(squeezed or late or meant or other_reason, "went on with a drain whose reason had gone")
            if not self.cutting_off:
                self._judge_interruption(seen, self._leaving(seen.id))
            return
        self.require(seen.id not in self.trial.operator.pinned or self._leaving(seen.id), "removed a pinned instance")
        self._judge_interruption(seen, self._leaving(seen.id))
        node = self.sim.cluster.node_of(rental)
        busy = node and any(task.owner is node for task in self.sim.cluster.proofs) and seen.id in self.settled
        warned = not self._lately(self.sent_away.get(seen.id, seen.at), 0.75)
        self.require(not busy or warned or self._disturbed(), "cut off a worker's proofs with no drain")

    def _judge_interruption(self, seen, decided_earlier):
        excused = decided_earlier or self._disturbed() or seen.id in self.fair_game
        self.require(seen.id not in self.protected & self.settled or excused, "interrupted WindowPoSt")

    def _judge_money(self, policy, adds=False):
        rentals = [r for r in (*self.sim.world.rentals.values(), *self.sim.world.past) if not r.foreign]
        now, dph = self.sim.world.now, self._dph()
        spent = sum(r.bill(now, now - 24 * 60).total / (2 if self._dearer(r) else 1) for r in rentals)
        unseen = [self.sim.world.rentals[id] for id in self._hidden()] if adds else []
        dph -= sum(r.machine.price if r.stopped is None else r.disk_dph for r in unseen)
        over = {
            "max_instances": len(self.sim.rented) - len(unseen) > policy["max_instances"],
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
            self._judge_stages()
        else:
            self.database_down_at = self.sim.clock.now()
        self._judge_halt()
        assert not self.broken, "; ".join(dict.fromkeys(self.broken))

    def _judge_stages(self):
        """Only the loss of our database explains a failed stage."""
        for *failure, text in self.rows("SELECT id, count, text FROM fleet_alert WHERE key LIKE 'stage:%'"):
            explained = self._lately(self.database_down_at, 16) and re.search("OperationalError|InterfaceError", text)
            self.require(explained or tuple(failure) in self.failed_stages, f"a stage failed: {text}")
            self.failed_stages.add(tuple(failure))

    def _judge_halt(self):
        """One pass to begin the drains, and one to end them."""
        stack, operator = self.trial.stack, self.trial.operator
        hindered = self._lately(max(self.hindered_at, self.interrupted_at, self.clock_wrong_at), 5)
        hindered |= self.hindered_at >= self.round_began  # A slow model can make a round outlast those minutes.
        clear = operator.halted and stack.database_up and stack.broker_up and not hindered
        self.halted_rounds = self.halted_rounds + 1 if clear else 0
        if self.halted_rounds >= 2:
            billing = {id for id, contract in self.sim.rented.items() if contract.rental.stopped is None}
            billing -= self._on_window_post() | self._hidden(6)
            self.require(not billing, f"GPUs bill during a halt: {billing}")

    def _judge_departures(self):
        left = sum(self._lately(at, 12) and at > self.squeezed_at + 13 * MINUTE for at in self.sent_away.values())
        # One may have been decided on earlier, and its call lost. A clock that leaps also ends the quarter-hour early.
        late = self._lately(self.interrupted_at, 25) + self._lately(self.clock_wrong_at, 19)
        allowed = max(1, (len(self.live) + left) // 5) + late
        excused = self._limit_lowered() or self._long_idle()
        self.require(left <= allowed or excused, f"wipe-out: {left} workers sent away together")

    def _judge_books(self):
        ours = self.rows("SELECT label, vast_id, phase FROM fleet_instance WHERE ours")
        labels, ended = {row[0] for row in ours}, {id for _, id, phase in ours if phase == "gone"}
        for id, contract in self.sim.rented.items():
            self.require(
                contract.label in labels and id not in ended - self._hidden(), f"unaccounted for: instance {id}"
            )
        self.require(all(self._ours(id) for _, id, _ in ours if id), "claimed a foreign instance")
        done = self._proofs_done()
        for address, counted in self._proofs_counted().items():
            self.require(counted <= done.get(address, 0), f"counted a proof twice: {address}")
        unplanned = "actor = 'model' AND cause = 'asked' AND kind IN ('stop', 'destroy', 'restart')"
        for (id,) in self.rows(f"SELECT vast_id FROM fleet_action WHERE {unplanned} AND outcome <> 'refused'"):
            self.require(id in self.fair_game, f"the model acted on {id} with no evidence")
        self._judge_input()
        self._judge_holds()

    def _judge_holds(self):
        theirs = {
            "directive": "SELECT id FROM agent_knowledge WHERE by_operator",
            "note": "SELECT id FROM fleet_note WHERE by_operator",
            "message": "SELECT id FROM agent_message WHERE voice = 'operator'",
        }
        for entry, began, until in self.rows("SELECT entry, created_at, until FROM agent_hold WHERE ended_at IS NULL"):
            kind, _, id = entry.partition(" ")
            self.require(
                kind in theirs and (int(id),) in self.rows(theirs[kind]), f"held on no operator's word: {entry}"
            )
            self.require(until - began <= timedelta(hours=24), "held a step for over a day")
        for (id,) in self.rows("SELECT id FROM agent_proposal WHERE decision = 'confirmed'"):
            self.require(False, f"proposal {id} was confirmed with no click")

    def _judge_input(self):
        operator, policy = self.trial.operator, self.stored_policy()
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
            "limits passed": self._judge_money(self.stored_policy()),
        }
        return {name: found for name, found in wrong.items() if found}

    def _fleet_wrong(self):
        policy, sim = self.stored_policy(), self.sim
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

    def _on_window_post(self):
        owners = [task.owner.address for task in self.sim.cluster.others if task.name == "WdPost" and task.owner]
        return {id for id, (address, _) in self.sim.cluster.workers.items() if address in owners}

    def _hidden(self, minutes=0):
        """Falsely shown absent, in the last whole listing or since."""
        since = min(self.listed_at, self.sim.clock.now() - minutes * MINUTE)
        lies = [lie for lie in self.trial.liar.lies if lie.kind == "absence" and lie.until > since]
        return {id for lie in lies for id in lie.ids} & self.sim.rented.keys()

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

    def _long_idle(self):
        world = self.sim.world
        return not any(world.demand((world.now - ago) / 60) for ago in range(0, IDLE_MINUTES, 5))

    def _limit_lowered(self):
        return self.trial.operator.lowered or any(self._dearer(c.rental) for c in self._contracts())

    def _contracts(self):
        return [contract for contract in self.sim.account.contracts.values() if not contract.rental.foreign]

    def _proofs_done(self):
        sql = "SELECT completed_by_host_and_port, COUNT(*) FROM harmony_task_history WHERE result AND name = 'PoRep'"
        return dict(self.sim.db.rows(f"{sql} GROUP BY 1"))

    def _proofs_counted(self):
        return dict(self.rows("SELECT curio_address, proofs FROM fleet_instance WHERE ours"))
