from typing import Any

from django.core.management import CommandParser

from fleet.gate import halt_orders
from fleet.management.terminal import AUTHOR, OrderCommand


class Command(OrderCommand):
    help = "Show whether VAST_API_KEY is a key of the fleet's Vast.ai account, or move the fleet to the key's."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--move", action="store_true", help="make the key's account the fleet's")

    def handle(self, *args: Any, move: bool, **options: Any) -> None:
        outside = halt_orders.connect()
        found = halt_orders.move(outside, AUTHOR, preview=True)
        self.tell(found.message)
        if found.account_id == found.key_account_id:
            return
        if not move:
            self.tell("If the key is the wrong one, put the right one back. To move, run `proofherd account --move`.")
        elif self.confirm(f"Move the fleet to account {found.key_account_id}?"):
            self.tell(halt_orders.move(outside, AUTHOR).message)
