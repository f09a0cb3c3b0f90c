"""A month's money, from opening to closing credit. It reads only our tables."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from django.db.models import Sum
from django.dispatch import Signal
from pydantic import BaseModel, Field

from fleet.models import Balance, Status, TopUp, policy_to_show
from fleet.money import earnings, ledger, ledger_sums, ledger_totals
from fleet.operator.periods import DAY, Period

# Sent with `since` and `until`. A receiver answers with (dollars, cycles whose price is not known).
model_cost_asked = Signal()

MONTH = re.compile(r"(2\d{3})[-/.](0?[1-9]|1[0-2])")


class BadMonth(ValueError):
    pass


class NoRecords(LookupError):
    pass


class Earnings(BaseModel):
    """Of the calendar month. They reach our wallets, not the credit."""

    fil: str
    atto: str
    usd: float | None = Field(None, description="This and the next two need the policy's fil_usd.")
    cost: float | None = None
    margin: float | None = None
    payments: int
    challenges: int


class Statement(BaseModel):
    month: str
    tz: str | None = Field(None, description="The zone of the month and of the times. Absent for UTC.")
    since: datetime = Field(description="The month's first reading of the credit.")
    until: datetime = Field(description="The next month's first reading, or else the latest.")
    note: str
    opening_credit: float
    top_ups: float
    ours: dict[str, float] = Field(description="Our instances: boot, proving, idle, disk and bandwidth.")
    our_total: float
    other_instances: float
    unexplained: float = Field(description="Credit that went with nothing to show for it. Negative if it came.")
    closing_credit: float
    model_cost: float = Field(description="Paid to the model's provider, not from the credit.")
    unpriced_cycles: int
    earnings: Earnings | None = Field(None, description="Only for a cluster that sells.")


def of(month: str | None, now: datetime, zone: tzinfo = UTC) -> Statement:
    """`month` is like 2026-03. Without one, it is this month."""
    first_day = _first_day(month, now.astimezone(zone))
    period = Period.of_days(first_day, (first_day + timedelta(days=32)).replace(day=1) - DAY, zone)
    start, end, name = period.start, period.end, f"{first_day:%Y-%m}"
    balances = Balance.objects.order_by("at")
    opening = balances.filter(at__gte=start, at__lt=end).first()
    if not opening:
        raise NoRecords(f"There is no statement for {name}: the monitor did not read the credit in that month.")
    closing = balances.filter(at__gte=end).first() or balances.latest("at")

    hours = ledger_sums.total(Period(ledger.hour_of(opening.at), ledger.hour_of(closing.at)))
    ours = {
        part: _cents(max(0, getattr(hours, part) - opening.booked[part] + closing.booked[part]))
        for part in ledger_totals.PARTS
    }
    paid = TopUp.objects.filter(at__gt=opening.at, at__lte=closing.at).aggregate(all=Sum("amount", default=0))
    first, last, top_ups = _cents(opening.credit), _cents(closing.credit), _cents(paid["all"])
    total, others = _cents(sum(ours.values())), _cents(closing.others - opening.others)
    answers: list[Any] = [answer for _, answer in model_cost_asked.send(Statement, since=opening.at, until=closing.at)]

    notes = []
    if opening.at - start > ledger.HOUR:
        why = "the monitor resumed" if balances.filter(at__lt=start).exists() else "the records begin"
        notes.append(f"It runs from {opening.at.astimezone(zone):%Y-%m-%d %H:%M %Z}, when {why}.")
    if closing.at < end:
        notes.append("The month is not closed yet.")
    return Statement(
        month=name,
        tz=None if str(zone) == "UTC" else str(zone),
        since=opening.at.astimezone(zone),
        until=closing.at.astimezone(zone),
        note=" ".join(notes),
        opening_credit=first,
        top_ups=top_ups,
        ours=ours,
        our_total=total,
        other_instances=others,
        unexplained=_cents(first + top_ups - total - others - last),
        closing_credit=last,
        model_cost=_cents(sum(dollars for dollars, _ in answers)),
        unpriced_cycles=sum(cycles for _, cycles in answers),
        earnings=_earnings(period),
    )


def _earnings(period: Period) -> Earnings | None:
    fil_usd = policy_to_show().fil_usd
    month = earnings.total(earnings.daily(period, fil_usd).values())
    if not (month.payments or month.challenges or Status.get().sales.selling):
        return None
    month.usd, month.cost = _cents(month.usd), _cents(month.cost)
    figures = month.figures(fil_usd) | ({"margin": _cents(month.margin)} if fil_usd else {})
    return Earnings(**figures, payments=month.payments, challenges=month.challenges)


def _first_day(month: str | None, now: datetime) -> date:
    text = (month or "").strip() or f"{now:%Y-%m}"
    if not (found := MONTH.fullmatch(text)):
        raise BadMonth(f"{text[:40]!r} is not a month. Write it like {now:%Y-%m}.")
    return date(int(found[1]), int(found[2]), 1)


def _cents(dollars: float) -> float:
    return round(dollars, 2) + 0.0  # never -0.0
