import logging
import secrets
import signal
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandParser, call_command
from django.db import connections

from proofherd.serve import processes
from sim import demo

USERNAME = "demo"
PARTS = ("web", "worker", "beat")  # The nodes are simulated, so no ssh or curio is ever run.
LEAST_DAYS, MOST_DAYS = 0.01, 30
MOST_SPEED = 120  # Any faster, and a monitor pass is stale by the time it ends.


class Command(BaseCommand):
    help = "Run Proofherd against a simulated Vast.ai and Curio, in a temporary home. Nothing is rented."
    tenths_shown = 0

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=processes.DEFAULT_PORT, help="default: %(default)s")
        parser.add_argument("--speed", type=float, default=30, help="times real time (default: %(default)s)")
        parser.add_argument("--days", type=float, default=2, help="of history to open with (default: %(default)s)")

    def handle(self, *args: Any, port: int, speed: float, days: float, **options: Any) -> None:
        if not getattr(settings, "SIMULATED", False):
            raise ImproperlyConfigured("Start the demo with `proofherd demo`, which keeps it out of your own database.")
        if not 1 <= speed <= MOST_SPEED:
            raise ImproperlyConfigured(f"--speed must be from 1 to {MOST_SPEED}, not {speed:g}.")
        if not LEAST_DAYS <= days <= MOST_DAYS:
            raise ImproperlyConfigured(f"--days must be from {LEAST_DAYS} to {MOST_DAYS}, not {days:g}.")
        listener = processes.listen(port=port)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the temporary home goes, even now.
        self.say(f"Simulating {days:g} days of history:", ending="")
        call_command("migrate", interactive=False, verbosity=0)
        password = secrets.token_hex(6)
        User.objects.create_superuser(USERNAME, password=password)
        logging.disable(logging.WARNING)
        nodes = demo.make_history(timedelta(days=days), self.progress)
        logging.disable(logging.NOTSET)
        self.say("")
        connections.close_all()
        with demo.running(nodes, speed):
            processes.supervise(listener, lambda address: self.announce(address, password, speed), PARTS)

    def progress(self, share: float) -> None:
        if (tenths := int(10 * share)) > self.tenths_shown:
            self.tenths_shown = tenths
            self.say(f" {tenths}0%", ending="")

    def announce(self, address: str, password: str, speed: float) -> None:
        decider = (
            f"The rules made the history. From here {settings.MODEL} decides, and its calls are real."
            if settings.MODEL
            else "It runs on rules alone. Set PROOFHERD_MODEL to let a model decide."
        )
        self.say(
            f"\n  Address   {address}\n  Username  {USERNAME}\n  Password  {password}\n\n"
            f"Vast.ai, Curio and the money are all simulated, at {speed:g} times real time.\n{decider}\n"
            "The note, the directive, the schedule and the agent's hold are staged.\n"
            "Ctrl-C stops the demo and deletes its data.\n"
        )

    def say(self, text: str, ending: str = "\n") -> None:
        self.stdout.write(text + ending, ending="")
        self.stdout.flush()
