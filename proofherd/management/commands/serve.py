from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import connections

from fleet import outside
from proofherd import broker, processes


class Command(BaseCommand):
    help = "Migrate, then run the web server, a Celery worker per queue and beat, until stopped."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=processes.DEFAULT_PORT, help="default: %(default)s")
        parser.add_argument("--host", default=processes.DEFAULT_HOST, help="default: %(default)s, this machine only")

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        outside.require_settings()
        if problem := broker.problem():
            raise ImproperlyConfigured(problem)
        listener = processes.listen(host, port)
        call_command("migrate", interactive=False, verbosity=0)
        connections.close_all()
        processes.supervise(listener, self.announce)

    def announce(self, address: str) -> None:
        self.stdout.write(f"Proofherd is at {address} (`proofherd createsuperuser` adds a login). Ctrl-C stops it.")
        self.stdout.flush()
