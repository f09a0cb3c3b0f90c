from typing import Any

from django.core.management import CommandParser

from fleet import clients, monitor
from fleet.clients import Outside
from fleet.gate import halt_orders, halts
from fleet.management.terminal import AUTHOR, OrderCommand
from fleet.operator import notices
from fleet.rules.words import when
from fleet.stages import stage

PASS_SECONDS = 15


class Command(OrderCommand):
    help = "Stop every instance of ours, in any mode, and keep them stopped until `proofherd resume`."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--now", action="store_true", help="do not drain: cut off proofs, even WindowPoSt")
        parser.add_argument("--destroy", action="store_true", help="destroy them with their disks")
        parser.add_argument("--until", default="", metavar="T", help="resume then: 2h, 'monday 9:00', ISO 8601")

    def handle(self, *args: Any, now: bool, destroy: bool, until: str, **options: Any) -> None:
        outside = halt_orders.connect()
        end = halt_orders.moment(until, outside.clock.now())
        self.tell(*halt_orders.warning(outside, at_once=now, destroy=destroy))
        question = "Destroy the fleet" if destroy else "Halt the fleet"
        self.confirm(f"{question} until {when(end, halts.zone())}?" if end else f"{question}?")
        found = halts.halt(outside, AUTHOR, at_once=now, destroy=destroy, until=end)
        self.tell(*found.sentences())
        if found.billing and self.attended and not clients.missing():
            self._watch(outside, found)
        elif found.billing:
            self.tell("The monitor does the rest, if `proofherd serve` is running. If not, run `proofherd monitor`.")
        with stage("notifications"):
            notices.send(outside.clock)

    def _watch(self, outside: Outside, found: halts.Standing) -> None:
        self.tell("Waiting for Vast.ai to confirm. Ctrl-C ends the wait, and the halt stays.")
        while found.halt and found.billing:
            told = found.sentences()
            outside.clock.sleep(PASS_SECONDS)
            monitor.run(outside)
            found = halts.standing(outside.clock.now())
            self.tell(*(sentence for sentence in found.sentences() if sentence not in told))
