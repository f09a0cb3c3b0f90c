from typing import Any

from fleet.gate import halt_orders
from fleet.management.terminal import AUTHOR, OrderCommand


class Command(OrderCommand):
    help = "End a halt. The plan then starts what it wants, as the mode allows."

    def handle(self, *args: Any, **options: Any) -> None:
        self.tell(halt_orders.resume(halt_orders.connect(), AUTHOR))
