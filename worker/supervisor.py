"""One loop that decides what should be running. Only this thread starts or stops a program."""

import time
from collections.abc import Callable

from worker import image, web
from worker.boot import Boot
from worker.cuzk import Cuzk, trimmed
from worker.logs import Log
from worker.manager import Manager
from worker.settings import Settings
from worker.state import State
from worker.stock import Stock

MOST_PROBLEM_CHARS = 500


class Supervisor:
    """What both layouts do: boot, keep cuzk running, and report."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self.settings, self.log = settings, log
        self.lacks = image.lacks(settings)
        self.state = State(settings.home / "state.json")
        self.manager = Manager(settings, log)
        self.cuzk = Cuzk(settings, log)
        self.stock = Stock(settings, log)
        self.boot = Boot(settings, log, self.state, self.manager, self.cuzk, self.stock)
        self.children = [self.boot.fetch, self.boot.bench, self.cuzk.child]  # in the order of stopping
        self._boot_steps = self.boot.steps()

    def run(self, ending: Callable[[], bool]) -> None:
        self.manager.start(self.describe)
        told: tuple[str, web.Json] = ("", {})
        try:
            while not ending():
                if not (self.settings.faults or self.lacks):  # Pay for no download that cannot end in a proof.
                    self.tick()
                if (news := (self.problem(), self.facts())) != told:
                    if news[0] and news[0] != told[0]:
                        self.log.write(f"Problem: {news[0]}")
                    told = news
                    self.manager.beat_now()
                time.sleep(self.settings.timing.tick)
        finally:
            for child in self.children:
                child.stop("the supervisor is ending")

    def describe(self) -> web.Json:
        status = trimmed(self.cuzk.status)
        return {"progress": self.boot.progress, "cuzk": status, "problem": self.problem(), **self.facts()}

    def facts(self) -> web.Json:
        """The parts of a heartbeat whose change is sent to the manager at once."""
        return {"lacks": self.lacks}

    def problem(self) -> str:
        return self.log.scrub(" ".join(filter(None, self.causes())))[:MOST_PROBLEM_CHARS]

    def causes(self) -> list[str]:
        causes = [f"The image lacks {', '.join(self.lacks)}: not found on its PATH."] if self.lacks else []
        causes += [*self.settings.faults, self.stock.problem, self.boot.problem, self.cuzk.child.failure]
        if not self.boot.finished:
            causes += [child.failure for child in (self.boot.fetch, self.boot.bench)]
        return causes

    def tick(self) -> None:
        next(self._boot_steps, None)
        self._restart_if_told()
        if self.boot.fetched:
            self.cuzk.look()
            if self.cuzk.hung:
                self._stop_cuzk("cuzk does not answer")
            if not self.cuzk.up:
                self.stop_cuzks_user("cuzk is down, so it would fail every task")
            self.cuzk.start()

    def stop_cuzks_user(self, why: str) -> None:
        """Stop the Curio node that uses cuzk. Only the colocated layout has one."""

    def _restart_if_told(self) -> None:
        orders = self.manager.orders
        if orders and orders.restarts > self.state.done.restarts:
            self._stop_cuzk("the manager asked for a restart")
            self.state.done.restarts = orders.restarts
            self.state.save()

    def _stop_cuzk(self, why: str) -> None:
        self.stop_cuzks_user(why)
        self.cuzk.child.stop(why)
