from typing import Any

from django.core.management import BaseCommand

from fleet import clock, monitor
from fleet.clients import connect
from fleet.operator import notices


class Command(BaseCommand):
    help = "Run one monitor pass: read Vast.ai and Curio, and mend or clear away what has failed."

    def handle(self, *args: Any, **options: Any) -> None:
        for action in monitor.run(connect()):
            self.stdout.write(f"{action}: {action.ending}. {action.reason}")
        notices.send(clock.configured())
