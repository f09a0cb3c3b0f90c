"""The layout in which the rental only proves. Its Curio node runs in the cluster, not under this supervisor."""

from worker import web
from worker.catalogue import PARAMS
from worker.supervisor import Supervisor


class Dedicated(Supervisor):
    def facts(self) -> web.Json:
        return super().facts() | {"params": [name for name in PARAMS if self.stock.holds(name)]}

    def tick(self) -> None:
        super().tick()
        if orders := self.manager.orders:
            self.stock.want(name for name in PARAMS if name in orders.params)
