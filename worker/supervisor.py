"""One loop that decides what should be running. Only this thread starts or stops a program."""

import time
from collections.abc import Callable, Iterator

from worker import web
from worker.boot import Boot
from worker.cuzk import Cuzk, trimmed
from worker.logs import Log
from worker.manager import Manager
from worker.node import Node
from worker.settings import Settings
from worker.state import State
from worker.tunnel import Tunnel

MOST_PROBLEM_CHARS = 500


class Supervisor:
    def __init__(self, settings: Settings, log: Log) -> None:
        self.settings, self.log = settings, log
        self.state = State(settings.home / "state.json")
        self.manager = Manager(settings, log)
        self.tunnel = Tunnel(settings, log, self.manager)
        self.cuzk = Cuzk(settings, log)
        self.boot = Boot(settings, log, self.state, self.manager, self.cuzk)
        self.node = Node(settings, log, self.state, self.cuzk)
        # In the order of stopping: Curio needs the last two to the end.
        self.children = [self.boot.fetch, self.boot.bench, self.node.command, self.node.child]
        self.children += [self.cuzk.child, self.tunnel.child]
        self._boot_steps, self._errand = self.boot.steps(), self.node.learn_version()
        self._began, self._order, self._refusal, self._said_running = time.monotonic(), "", "", False

    def run(self, ending: Callable[[], bool]) -> None:
        self.manager.start(self.describe)
        self.tunnel.watch()
        told = None
        try:
            while not ending():
                self.tick()
                if (news := (self.node.version, self.node.child.started, self.problem())) != told:
                    if news[2] and not (told and told[2] == news[2]):
                        self.log.write(f"Problem: {news[2]}")
                    told = news
                    self.manager.beat_now()
                time.sleep(self.settings.timing.tick)
        finally:
            for child in self.children:
                child.stop("the supervisor is ending")

    def describe(self) -> web.Json:
        return {
            "progress": self.boot.progress,
            "cuzk": trimmed(self.cuzk.status),
            "curio_version": self.node.version,
            "curio_running": self.node.child.started,
            "problem": self.problem(),
        }

    def problem(self) -> str:
        causes = [*self.settings.faults, self.boot.problem, self._refusal, self.tunnel.problem]
        causes += [child.failure for child in (self.cuzk.child, self.node.child)]
        if not self.boot.finished:
            causes += [child.failure for child in (self.boot.fetch, self.boot.bench)]
        if not self.node.version:
            causes.append(self.node.command.failure)
        return self.log.scrub(" ".join(filter(None, causes)))[:MOST_PROBLEM_CHARS]

    def tick(self) -> None:
        if self.settings.faults:
            return  # Pay for no download that cannot end in a proof.
        self.tunnel.tend()
        next(self._errand, None)
        next(self._boot_steps, None)
        self._restart_if_told()
        if self.state.done.params:
            self._tend_cuzk()
        if self.node.version:
            self._tend_curio()

    def _restart_if_told(self) -> None:
        orders = self.manager.orders
        if orders and orders.restarts > self.state.done.restarts:
            self._stop_both("the manager asked for a restart")
            self.state.done.restarts = orders.restarts
            self.state.save()

    def _stop_both(self, why: str) -> None:
        self.node.child.stop(why)
        self.cuzk.child.stop(why)

    def _tend_cuzk(self) -> None:
        self.cuzk.look()
        if self.cuzk.hung:
            self._stop_both("cuzk does not answer")
        if not self.cuzk.up:
            self.node.child.stop("cuzk is down, so it would fail every task")
        self.cuzk.start()

    def _tend_curio(self) -> None:
        order, curio = self._decide(), self.node.child
        if order != self._order:
            self.log.write(f"Curio is to {order}. {self.manager.orders.reason if self.manager.orders else ''}")
            self._order, self._errand = order, self._errand_for(order)
        if order == "run" and curio.started_at < self.tunnel.long_outage_ended_at:
            curio.stop("after a long outage its machine row is gone, and only a start makes a new one")
        ready = self.boot.finished and self.cuzk.up and self.tunnel.up
        if not curio.running() and order == "run" and ready and self.node.start() and not self._said_running:
            self._said_running = True
            self.manager.report("/running")

    def _errand_for(self, order: str) -> Iterator[None]:
        if order == "drain" and self.node.child.running():
            yield from self.node.drain()
        elif order == "run":
            yield from self.node.uncordon()

    def _decide(self) -> str:
        """The manager's last word stands through an outage. With none, the environment decides."""
        orders, self._refusal = self.manager.orders, ""
        if orders and orders.knew_version:
            return orders.curio
        if not self.manager.waited_enough(self._began):
            return "hold"
        if self.settings.allows(self.node.version):
            return "run"
        self._refusal = f"Curio {self.node.version} may not start: CURIO_MAX_VERSION is {self.settings.max_version}."
        return "hold"
