from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from fleet import clock
from fleet.models import Role, Token
from fleet.operator.input_checks import NAME_LIMIT

MOST_DAYS = 3650


class Command(BaseCommand):
    help = "Print a new API token. It is shown only this once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="who or what will use it; it signs what the token does")
        parser.add_argument("--role", required=True, type=str.lower, choices=[role.value for role in Role])
        parser.add_argument("--days", type=int, help="expire after this many days (default: never)")

    def handle(self, *args: Any, name: str, role: str, days: int | None, **options: Any) -> None:
        name = name.strip()
        if not 0 < len(name) <= NAME_LIMIT or not name.isprintable():
            raise CommandError(f"A token's name has 1 to {NAME_LIMIT} printable characters.", returncode=2)
        if days is not None and not 0 < days <= MOST_DAYS:
            raise CommandError(f"--days must be from 1 to {MOST_DAYS}.", returncode=2)
        expires_at = clock.now() + timedelta(days=days) if days else None
        self.stdout.write(Token(name=name, role=role, expires_at=expires_at).mint())
