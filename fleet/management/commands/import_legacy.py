from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

import vast
from fleet import clients, clock
from fleet.legacy import pass_marks, report, source, store
from fleet.models import current_policy
from fleet.operator.input_checks import AGENT


class Command(BaseCommand):
    help = (
        "Bring in the Go manager's instances, benchmarks, bad hosts, notes and runner counter. Stop that manager first."
        " It is safe to repeat, never writes to the file, and adopts and destroys nothing."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", help="its state.db; a state.db-wal beside it is read too")
        parser.add_argument("--dry-run", action="store_true", help="print the report, and change nothing")
        parser.add_argument(
            "--operator",
            action="append",
            default=[],
            metavar="NAME",
            help="take notes signed NAME for the operator's word; may be repeated",
        )

    def handle(self, *args: Any, file: str, dry_run: bool, operator: list[str], **options: Any) -> None:
        operators = store.OPERATORS | {name.strip().casefold() for name in operator}
        if AGENT in operators:
            raise CommandError("The agent's notes cannot become the operator's.", returncode=2)
        try:
            found = source.read(file)
        except source.NotLegacy as error:
            raise CommandError(f"{file!r} {error} Nothing was changed.") from None
        listing, why_not = _listing()
        result = store.store(found, listing, clock.now(), operators=operators, dry_run=dry_run)
        sections = [
            report.tables(found, result),
            report.authors(result, operators),
            report.host_ids(result, listing),
            pass_marks.suggestion(result, listing, current_policy()),
            report.unchecked(result, why_not) if why_not else report.adoptions(result, listing),
            ["This was a dry run: nothing was changed." if dry_run else "Imported. Nothing was adopted or destroyed."],
        ]
        self.stdout.write("\n\n".join(filter(None, map("\n".join, sections))))


def _listing() -> tuple[list[vast.Instance], str]:
    """Return the account's rentals, or the reason why they cannot be listed."""
    if unset := clients.missing():
        return [], f"Not set: {', '.join(unset)}."
    try:
        return clients.connect().vast.instances(), ""
    except vast.VastError as error:
        return [], str(error)
