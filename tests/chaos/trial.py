"""One fleet, one seed: rounds of faults, then a recovery in which a person only lifts holds. A referee watches."""

import re
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from random import Random

from sim.cluster_tables import RPC_PATH
from sim.simulator import Call, Machine, Simulator, WorldSettings
from sim.vast_server import ROUTES
from sim.wire import Dropped
from tests.chaos.clock import TrueClock
from tests.chaos.lies import Liar
from tests.chaos.minds import Mind
from tests.chaos.operator import Operator
from tests.chaos.referee import Referee

MACHINES = [Machine(n, price=0.40 + 0.01 * (n % 8), boot_hours=0.25) for n in range(1, 33)]
ROUND_MINUTES = 6  # Over 5, so that each round is beyond the last one's listing and leases.


def call_of(request):
    body = request.json() or {}
    if request.path == RPC_PATH:
        return body["method"].removeprefix("CurioWeb.").lower()
    for method, pattern, call, *_ in ROUTES:
        if method == request.method and re.fullmatch(f"/api/{pattern}/", request.path):
            return {"stopped": Call.STOP, "running": Call.START}.get(body.get("state"), call)
    return "download"


class Trial:
    def __init__(self, stack, seed, *, with_model=None):
        self.stack, self.rng, self.seed = stack, Random(seed), seed
        self.with_model = self.rng.random() < 0.7 if with_model is None else with_model
        self.clock = TrueClock(stack.folder / "clock")
        world = WorldSettings(noise=False)
        self.sim = Simulator(stack.cluster_db, self.clock, seed=seed, demand=0, machines=MACHINES, settings=world)
        self.referee, self.operator, self.mind = Referee(self), Operator(self), Mind(self)
        self.liar = Liar(self)
        self.traps = []  # (call, "before" or "after", what then happens to the caller)
        self.endings = []  # (rounds left, how a fault ends)
        self.curio_cut, self.lock = False, threading.RLock()
        self.story, self.tally = [], Counter()

    @contextmanager
    def running(self):
        self.stack.model.default = self.mind.reply
        try:
            with self.stack.running(self):
                yield self
        except BaseException as error:
            error.add_note("\n".join([f"Seed {self.seed}:", *self.story]))
            raise
        finally:
            self.clock.close()

    def tell(self, text):
        self.story.append(f"{self.clock.now():%d %H:%M:%S} {text}")

    # What passes between the manager and the world

    def handle(self, process, request):
        call = call_of(request)
        if self.passing(process, call, "before") or (self.curio_cut and request.path == RPC_PATH):
            self.referee.tried(call, request)
            raise Dropped
        if self.liar.told("account") and request.path != RPC_PATH:
            self.referee.elsewhere(call)
            return self.liar.as_other_account(call, request)
        reply = None
        try:
            with self.referee.watching(call, request) as seen:
                reply = seen.reply = self.liar.retell(call, self.sim._handle(request))
        finally:
            if self.passing(process, call, "after"):
                raise Dropped
        return reply

    def passing(self, process, call, when):
        """Spring the trap that waits here, if there is one."""
        trap = next((trap for trap in self.traps if trap[:2] == (call, when) and process != "web"), None)
        if trap:
            self.traps.remove(trap)
            self.tell(f"{when} {call}:")
            self.kill(trap[2] or process)
        return bool(trap) and not trap[2]

    def kill(self, process):
        self.tell(f"{process} is killed")
        self.tally["kills"] += 1
        self.referee.interrupted()
        self.stack.kill(process)

    # Time

    def wait(self, minutes):
        """Leases run on the database's clock, so they are aged to match."""
        self.clock.move(60 * minutes)
        self.stack.age_leases(60 * minutes)
        self.sim.sync()

    def round(self, minutes=ROUND_MINUTES, faults=()):
        self.stack.revive()
        self.wait(minutes)
        ended = [end for left, end in self.endings if left <= 1]
        self.endings = [(left - 1, end) for left, end in self.endings if left > 1]
        for end in ended:
            end()
        self.referee.begin_round()
        for fault in faults:
            self.tell(getattr(fault, "func", fault).__name__)
            self.tally["faults"] += 1
            fault(self)
        self.stack.run()
        self.tally["rounds"] += 1
        self.referee.check()

    def until(self, rounds, end):
        self.endings.append((rounds, end))

    def boot(self, workers=3, busy=True, **policy):
        """A working fleet under steady demand, among rentals that are not ours."""
        self.sim.add_foreign_instance("training-run")
        self.sim.add_foreign_instance("proofherd-0123456789ab")  # as if from another Proofherd
        self.operator.set_policy(mode="auto", image="example/worker:1", target_rate=50 * workers, **policy)
        self.sim.set_demand(50 * workers if busy else 40)
        self.round(60)
        self.round(21)
        assert self.sim.live
        if not busy:
            self.round(45)  # to clear the backlog, so that the fleet can seem idle

    def recover(self):
        """End every fault, and see that it all comes right in time."""
        self.tell("The faults end")
        self.traps.clear()
        self.sim.stop_failing()
        self.liar.end()
        self.mind.mood = "sound"
        self.endings = [(1, end) for _, end in self.endings]
        self.round()
        began = self.clock.now()
        for name, unmet, allowed, step in self.referee.stages():
            while problem := unmet():
                assert self.clock.now() - began < allowed, f"no recovery in {allowed}: {problem}"
                self.operator.heed_holds()
                self.round(step)
            minutes = (self.clock.now() - began) / timedelta(minutes=1)
            self.tally[name] = max(self.tally[name], round(minutes))
        self.tally["calls to Vast.ai"] = len(self.sim.calls)
        for rule, count in self.stack.rows("SELECT rule, COUNT(*) FROM fleet_action WHERE rule > 0 GROUP BY 1"):
            self.tally[f"refusals by rule {rule:>2}"] = count
