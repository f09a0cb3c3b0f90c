from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from proofherd.serve import processes
from proofherd.web import first_run


class Command(BaseCommand):
    help = "Print the one-time link that makes the first operator."

    def add_arguments(self, parser: CommandParser) -> None:
        loopback = f"http://{processes.DEFAULT_HOST}:{processes.DEFAULT_PORT}"
        here = settings.CONSOLE_URL or settings.PUBLIC_URL or loopback
        parser.add_argument("--address", default=here, help="of the web server (default: %(default)s)")

    def handle(self, *args: Any, address: str, **options: Any) -> None:
        if not first_run.is_open():
            raise CommandError("A login exists already. For a lost password, run `proofherd changepassword NAME`.")
        self.stdout.write(first_run.link(address))
