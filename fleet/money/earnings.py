"""Reads what was earned beside what was spent. It makes no outside call, and its days are UTC."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Self

from django.db.models import Q, Sum

from curio.types import ATTO
from fleet.models import Spend, Status, Takings
from fleet.money import ledger

SOLD_LATELY = timedelta(days=30)


@dataclass(slots=True)
class Earned:
    atto: int = 0
    usd: float = 0
    cost: float = 0
    payments: int = 0
    challenges: int = 0

    @property
    def fil(self) -> str:
        return as_fil(self.atto)

    @property
    def margin(self) -> float:
        return self.usd - self.cost

    def __iadd__(self, other: "Earned") -> Self:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    def figures(self, fil_usd: float | None) -> dict[str, Any]:
        """For JSON, whose readers would round a number of this length."""
        dollars = {"usd": self.usd, "cost": self.cost, "margin": self.margin} if fil_usd else {}
        return {"fil": self.fil, "atto": str(self.atto), **dollars}


def as_fil(atto: int) -> str:
    """Exact, with no needless zero."""
    whole, part = divmod(atto, ATTO)
    return f"{whole}.{part:018}".rstrip("0").rstrip(".")


def sells(status: Status, now: datetime | None = None) -> bool:
    """Our workers take market work, or the cluster has been paid: lately, if `now` is given."""
    return status.sales.selling or Takings.objects.filter(hours(now and (now - SOLD_LATELY).date())).exists()


def hours(since: date | None = None, until: date | None = None) -> Q:
    """Those of these days, both included."""
    first = Q(hour__gte=datetime.combine(since, time.min, UTC)) if since else Q()
    return first & Q(hour__lte=datetime.combine(until, time.max, UTC)) if until else first


def paid_by_day(within: Q, fil_usd: float | None) -> defaultdict[date, Earned]:
    """With no cost. `fil_usd` is for payments that the monitor has yet to give a rate."""
    days: defaultdict[date, Earned] = defaultdict(Earned)
    rows = Takings.objects.filter(within).exclude(payments=0, challenges=0)
    for hour, rate, text, payments, challenges in rows.values_list("hour", "fil_usd", "atto", "payments", "challenges"):
        day, atto = days[hour.date()], int(text)
        day.atto += atto
        day.usd += atto / ATTO * (rate or fil_usd or 0)
        day.payments += payments
        day.challenges += challenges
    return days


def by_day(within: Q, fil_usd: float | None) -> dict[date, Earned]:
    """Each day that earned or cost anything, the latest first."""
    days = paid_by_day(within, fil_usd)
    # By hour, which the index serves. SQLite would call Python to find each row's day.
    for hour, dollars in Spend.objects.filter(within).values_list("hour").annotate(dollars=Sum(ledger.TOTAL)):
        days[hour.date()].cost += dollars
    return dict(sorted(days.items(), reverse=True))


def total(parts: Iterable[Earned]) -> Earned:
    whole = Earned()
    for part in parts:
        whole += part
    return whole
