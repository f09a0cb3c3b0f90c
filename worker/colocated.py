"""The layout in which the rental also runs a Curio node, and the tunnel to its cluster."""

import time
from collections.abc import Callable, Iterator

from worker import web
from worker.logs import Log
from worker.node import Node
from worker.settings import Settings
from worker.supervisor import Supervisor
from worker.tunnel import Tunnel


class Colocated(Supervisor):
    def __init__(self, settings: Settings, log: Log) -> None:
        super().__init__(settings, log)
        self.tunnel = Tunnel(settings, log, self.manager)
        self.node = Node(settings, log, self.state, self.cuzk)
        # Curio is stopped first, since it needs cuzk and the tunnel to the end.
        self.children = [self.node.command, self.node.child, *self.children, self.tunnel.child]
        self._errand = self.node.learn_version()
        self._began, self._order, self._refusal, self._said_running = time.monotonic(), "", "", False

    def run(self, ending: Callable[[], bool]) -> None:
        self.tunnel.watch()
        super().run(ending)

    def facts(self) -> web.Json:
        return super().facts() | {"curio_version": self.node.version, "curio_running": self.node.child.started}

    def causes(self) -> list[str]:
        causes = [*super().causes(), self._refusal, self.node.child.failure]
        if not self.lacks:  # With programs missing, the tunnel has not been tried.
            causes.append(self.tunnel.problem)
        if not self.node.version:
            causes.append(self.node.command.failure)
        return causes

    def tick(self) -> None:
        orders, done = self.manager.orders, self.state.done
        if orders and orders.curio != "run" and not done.held_back:
            done.held_back = True
            self.state.save()
        self.tunnel.tend()
        next(self._errand, None)
        super().tick()
        if self.node.version:
            self._tend_curio()

    def stop_cuzks_user(self, why: str) -> None:
        self.node.child.stop(why)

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
        """The order for Curio. The manager's last order stands through an outage.

        If the manager is silent and has never held Curio back, CURIO_MAX_VERSION decides.
        """
        orders, self._refusal = self.manager.orders, ""
        if orders and (orders.knew_version or orders.curio != "run"):
            return orders.curio
        if not self.manager.waited_enough(self._began):
            return "hold"
        if self.state.done.held_back:
            self._refusal = "The manager has held Curio back before, so it starts only when the manager says so."
            return "hold"
        if self.settings.allows(self.node.version):
            return "run"
        self._refusal = f"Curio {self.node.version} may not start: CURIO_MAX_VERSION is {self.settings.max_version}."
        return "hold"
