from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from proofherd.db import backup, database


class Command(BaseCommand):
    help = "Save all of Proofherd's data, as of one moment, in a new file. `serve` may keep running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="a new file, such as herd.jsonl.gz")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            saved = backup.save(file)
        except backup.BackupError as error:
            raise CommandError(error) from None
        self.stdout.write(f"Saved {saved.rows:,} rows of {database.name()} in {file}.")
