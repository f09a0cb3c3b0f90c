from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from proofherd.serve import pulse


class Command(BaseCommand):
    help = "Exit 1 unless this home's Celery workers, or its beat, have worked lately. For web, fetch /healthz."
    requires_system_checks = ()  # Django's checks would load the whole site.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("part", nargs="?", choices=("worker", "beat"), help="default: both")

    def handle(self, *args: Any, part: str | None, **options: Any) -> None:
        if problems := pulse.problems([part] if part else ["worker", "beat"]):
            raise CommandError(" ".join(problems))
        self.stdout.write("ok")
