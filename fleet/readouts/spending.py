"""What some days cost, with the margin of a cluster that sells, as the console and the admin show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from operator import attrgetter
from typing import Any, NamedTuple, get_args
from urllib.parse import urlencode

from django.core.paginator import Page, Paginator
from django.http import HttpResponse

from fleet.models import Status, policy_to_show
from fleet.money import earnings, ledger_sums, shares
from fleet.money.earnings import Earned
from fleet.money.ledger_sums import Cost
from fleet.money.ledger_totals import PARTS, By
from fleet.operator import periods
from fleet.operator.input_checks import Invalid
from fleet.operator.periods import DAY, Period
from fleet.readouts.spreadsheets import download

GROUPINGS: tuple[By, ...] = get_args(By)
GROUPED_BY = {"day": ["day"], "machine": ["machine_id"], "instance": ["instance_id", "label"]}
PAGE_SIZE = 50


class Line(NamedTuple):
    cost: Cost
    earned: Earned

    @property
    def margin(self) -> float:
        return self.earned.usd - self.cost.total


@dataclass(frozen=True, slots=True)
class Report:
    by: By
    period: Period
    page: "Page[Cost]"
    lines: list[Line]
    total: Line
    sells: bool
    fil_usd: float | None

    @property
    def query(self) -> str:
        """Asks the API for the same rows."""
        days = {"since": self.period.first_day or "", "until": self.period.last_day or ""}
        return urlencode({"by": self.by, **days, "tz": self.period.zone})


def answer(typed: Mapping[str, str], zone: tzinfo, now: datetime) -> dict[str, Any]:
    """The context of a page, for its query. Unless the query says otherwise, that is yesterday by machine."""
    unasked = "" if "since" in typed or "until" in typed else "yesterday"
    days = {name: typed.get(name, unasked) for name in ("since", "until")}
    by = typed.get("by", "").strip().lower() or "machine"
    context = {"by": by, "groupings": GROUPINGS, "shortcuts": shortcuts(days, zone, now)}
    try:
        period = periods.days(days["since"], days["until"], zone, now)
        if by not in GROUPINGS:
            raise Invalid(f"Costs can be grouped by day, machine or instance, but not by {by[:40]!r}.")
    except Invalid as error:
        return context | days | {"error": str(error)}
    report = _report(by, period, typed.get("page"))
    return context | {"report": report, "since": str(period.first_day or ""), "until": str(period.last_day or "")}


def as_csv(by: By, period: Period) -> HttpResponse:
    columns = [*GROUPED_BY[by], *PARTS, "total", "proofs"]
    return download("ledger", columns, map(attrgetter(*columns), ledger_sums.table(by, period)))


def shortcuts(typed: Mapping[str, str], zone: tzinfo, now: datetime) -> list[periods.Shortcut]:
    today = now.astimezone(zone).date()
    month_before = today.replace(day=1) - DAY
    spans = {
        "Yesterday": ("yesterday", "yesterday"),
        "Today": ("today", "today"),
        "Last 7 days": (str(today - 6 * DAY), ""),
        "This month": (str(today.replace(day=1)), ""),
        "Last month": (str(month_before.replace(day=1)), str(month_before)),
        "All time": ("", ""),
    }
    return periods.shortcuts(spans, typed)


def _report(by: By, period: Period, page_number: str | None) -> Report:
    page = Paginator(ledger_sums.table(by, period), PAGE_SIZE).get_page(page_number)
    sells, fil_usd = earnings.sells(Status.get()), policy_to_show().fil_usd
    days = earnings.paid_by_day(period, fil_usd) if sells else {}
    keys: list[Any] = [getattr(cost, {"day": "day", "machine": "machine_id", "instance": "key"}[by]) for cost in page]
    paid: Mapping[Any, Earned] = shares.paid_to(by, keys, period, fil_usd) if days and by != "day" else days
    lines = [Line(cost, paid.get(key, Earned())) for cost, key in zip(page, keys, strict=True)]
    total = Line(ledger_sums.total(period), earnings.total(days.values()))
    return Report(by, period, page, lines, total, sells, fil_usd)
