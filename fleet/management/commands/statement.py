from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from fleet import clock
from fleet.money import statements
from fleet.operator import periods
from fleet.operator.input_checks import Invalid
from fleet.rules.words import counted
from fleet.templatetags.figures import signed


class Command(BaseCommand):
    help = "Show a month's money, from opening to closing credit. It makes no outside call."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("month", nargs="?", metavar="YYYY-MM", help="the default is this month")
        parser.add_argument("--tz", default="", metavar="ZONE", help="like Europe/Berlin; the default is UTC")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")

    def handle(self, *args: Any, month: str | None, tz: str, as_json: bool, **options: Any) -> None:
        try:
            found = statements.of(month, clock.now(), periods.zone_of(tz))
        except (statements.BadMonth, Invalid) as error:
            raise CommandError(str(error), returncode=2) from None
        except statements.NoRecords as error:
            raise CommandError(str(error)) from None
        self.stdout.write(found.model_dump_json(exclude_none=True) if as_json else _text(found))


def _text(found: statements.Statement) -> str:
    rows = {
        "Opening credit": found.opening_credit,
        "Top-ups": found.top_ups,
        **{f"Our instances: {part}": -dollars for part, dollars in found.ours.items()},
        "Other instances": -found.other_instances,
        "Unexplained": -found.unexplained,
        "Closing credit": found.closing_credit,
    }
    unpriced = f" Cycles with no known price: {found.unpriced_cycles}." if found.unpriced_cycles else ""
    span = f"{found.since:%Y-%m-%d %H:%M} to {found.until:%Y-%m-%d %H:%M}"
    lines = [
        f"Statement for {found.month}, in dollars: {span} {found.tz or 'UTC'}",
        found.note,
        *(f"{name:<26}{dollars:>z12,.2f}" for name, dollars in rows.items()),
        f"The model cost ${found.model_cost:,.2f}, which is not paid from the credit.{unpriced}",
        _earned(found.earnings) if found.earnings else "",
    ]
    return "\n".join(filter(None, lines))


def _earned(month: statements.Earnings) -> str:
    lines = [f"The market paid {month.fil} FIL in the calendar month, in {counted(month.payments, 'payment')}."]
    if month.challenges:
        lines.append(f"{counted(month.challenges, 'unpaid challenge')} went to buying work slots.")
    if month.margin is None:
        lines.append("Set the policy's fil_usd to see the margin.")
    else:
        lines.append(f"Earned ${month.usd:,.2f}, spent ${month.cost:,.2f}: a margin of {signed(month.margin)}.")
    return "\n".join(lines)
