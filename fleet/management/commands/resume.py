from typing import Any

from fleet.gate import halt_orders
from fleet.management.terminal import AUTHOR, OrderCommand


class Command(OrderCommand):
    help = "End a halt, so that the plan starts what it wants. With no halt, let our nodes take own sectors again."

    def handle(self, *args: Any, **options: Any) -> None:
        self.tell(halt_orders.resume(halt_orders.connect(), AUTHOR))
