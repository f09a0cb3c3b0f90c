"""What the commands that give orders share."""

import sys
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError, CommandParser

from fleet.gate.problems import PROBLEMS, http_status

AUTHOR = "command line"


class OrderCommand(BaseCommand):
    """A command that asks for confirmation only at a terminal, and reports a problem in one line."""

    requires_system_checks: Any = ()  # Django's checks load every page, and an emergency stop should not wait for that.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--yes", "-y", action="store_true", help="neither ask nor wait, even at a terminal")

    def execute(self, *args: Any, **options: Any) -> Any:
        self.attended = not options["yes"] and bool(sys.stdin) and sys.stdin.isatty()
        try:
            return super().execute(*args, **options)
        except ImproperlyConfigured:
            raise
        except PROBLEMS as error:
            raise CommandError(str(error), returncode=2 if http_status(error) == 422 else 1) from None

    def tell(self, *sentences: str) -> None:
        for sentence in sentences:
            self.stdout.write(sentence)
        self.stdout.flush()  # Even through a pipe, a warning must come out before the action that it warns of.

    def confirm(self, question: str, other: str = "") -> bool:
        """Return True for yes, and False for `other` or its first letter. Any other answer ends the command."""
        if not self.attended:
            return True
        self.stderr.write(f"{question} [y/N{f'/{other}' if other else ''}] ", str, ending="")
        self.stderr.flush()
        answer = sys.stdin.readline().strip().lower()
        if answer and answer in ("y", "yes", other, other[:1]):
            return answer in ("y", "yes")
        raise CommandError("Nothing was changed.")
