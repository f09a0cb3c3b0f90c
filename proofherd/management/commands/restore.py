from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from proofherd.db import backup, database

ADVICE = """\
Stop the old manager before you start this one, or both will rent.
If it has rented since that backup, run `proofherd policy paused=true` before `serve`, and adopt the rentals that the
alert names. Until then they bill outside your limits."""


class Command(BaseCommand):
    help = "Load a backup into a new home or an empty database, SQLite or PostgreSQL, and migrate it."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="made by `proofherd backup`")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            found = backup.restore(file)
        except backup.BackupError as error:
            raise CommandError(error) from None
        saved = f"Proofherd {found.version} saved at {found.created_at:%Y-%m-%d %H:%M} UTC"
        self.stdout.write(f"Restored {found.rows:,} rows that {saved}, into {database.name()}.\n{ADVICE}")
