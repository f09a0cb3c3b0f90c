import logging
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import connections

from fleet import outside
from proofherd import broker, first_run, processes

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Migrate, then run the web server, a Celery worker per queue and beat, until stopped."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=processes.DEFAULT_PORT, help="default: %(default)s")
        parser.add_argument("--host", default=processes.DEFAULT_HOST, help="default: %(default)s, this machine only")

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        if problem := broker.problem():
            raise ImproperlyConfigured(problem)
        listener = processes.listen(host, port)
        call_command("migrate", interactive=False, verbosity=0)
        if unset := outside.missing():
            logger.warning("%s The pages work, but nothing is watched or rented until then.", " ".join(unset.values()))
        self.empty = first_run.is_open()
        connections.close_all()
        processes.supervise(listener, self.announce)

    def announce(self, address: str) -> None:
        self.stdout.write(f"Proofherd is at {address} (Ctrl-C stops it).")
        if self.empty:
            self.stdout.write(f"To make the first login, open this link. It works once:\n  {first_run.link(address)}")
        self.stdout.flush()
