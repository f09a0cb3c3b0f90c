import fcntl
import logging
import socket
from argparse import ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import connection, connections

from fleet import clients
from proofherd.db import database
from proofherd.serve import broker, processes
from proofherd.web import first_run

logger = logging.getLogger(__name__)

MIGRATION_LOCK = int.from_bytes(b"proofher")  # PostgreSQL names an advisory lock by a 64-bit number.


def parts_in(text: str) -> list[str]:
    parts = text.lower().replace(",", " ").split()
    if not parts or set(parts) - set(processes.PARTS):
        raise ArgumentTypeError(f"choose from {', '.join(processes.PARTS)}, not {text!r}")
    return parts


class Command(BaseCommand):
    help = "Migrate, then run the web server, a Celery worker per queue, beat and the nodes, until stopped."
    worker_listener: socket.socket | None = None

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("--port", type=int, default=processes.DEFAULT_PORT, help="default: %(default)s")
        add("--host", default=processes.DEFAULT_HOST, help="default: %(default)s, this machine only")
        add("--worker-port", type=int, metavar="PORT", help="also serve the rented workers' routes, alone, here")
        add("--worker-host", metavar="HOST", help=f"default: {processes.DEFAULT_HOST}, this machine only")
        add("--only", type=parts_in, action="extend", metavar="PART", help="web, worker, beat or nodes, or several")

    def handle(
        self, *args: Any, host: str, port: int, worker_host: str | None, worker_port: int | None, **options: Any
    ) -> None:
        parts = options["only"] or processes.PARTS
        if worker_host is not None and worker_port is None:
            raise ImproperlyConfigured("--worker-host needs --worker-port.")
        if worker_port is not None and "web" not in parts:
            raise ImproperlyConfigured("--worker-port is served by the web server, so add web to --only.")
        if problem := broker.problem():
            raise ImproperlyConfigured(problem)
        listener = processes.listen(host, port) if "web" in parts else None
        if worker_port is not None:
            self.worker_listener = processes.listen(worker_host or processes.DEFAULT_HOST, worker_port, "--worker-")
        migrate_in_turn()
        if unset := clients.missing():
            logger.warning("%s The pages work, but nothing is watched or rented until then.", " ".join(unset.values()))
        self.empty = first_run.is_open()
        connections.close_all()
        if not listener:
            self.stdout.write(f"Proofherd is starting {' and '.join(sorted(set(parts)))} (Ctrl-C stops it).")
            self.stdout.flush()
        processes.supervise(listener, self.announce, parts, self.worker_listener)

    def announce(self, address: str) -> None:
        self.stdout.write(f"Proofherd is at {address} (Ctrl-C stops it).")
        if self.worker_listener:
            self.stdout.write(f"The worker routes alone are on {processes.address(self.worker_listener)}")
        if self.empty:
            self.stdout.write(f"To make the first login, open this link. It works once:\n  {first_run.link(address)}")
        self.stdout.flush()


def migrate_in_turn() -> None:
    """Migrate under a lock, since several servers may start at once. Either lock is freed if its holder dies."""
    with open(settings.HOME / "migrate.lock", "w") as lock:
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        else:
            fcntl.flock(lock, fcntl.LOCK_EX)
        if (problem := database.problem()) == database.UNMIGRATED:
            call_command("migrate", interactive=False, verbosity=0)
        elif problem:
            raise ImproperlyConfigured(problem)
        connection.close()
