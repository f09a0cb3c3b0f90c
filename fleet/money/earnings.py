"""Reads what was earned beside what was spent. It makes no outside call."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Self, cast

from django.db.models import Field, Func

from curio.types import ATTO
from fleet.models import Status, Takings
from fleet.money import ledger_sums
from fleet.operator.periods import Period

SOLD_LATELY = timedelta(days=30)


class Seconds(Func):
    """A time or a UTC day as seconds since 1970. Django would take far longer to make a datetime of each row."""

    template = "CAST(EXTRACT(EPOCH FROM %(expressions)s) AS bigint)"
    output_field = Field()  # An integer field would have Django convert each value again.

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="CAST(strftime('%%%%s', %(expressions)s) AS bigint)")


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
    lately = Period.of_days(now and (now - SOLD_LATELY).date(), None)
    return status.sales.selling or Takings.objects.filter(lately.holds("hour")).exists()


def paid_by_day(period: Period, fil_usd: float | None) -> defaultdict[date, Earned]:
    """With no cost. `fil_usd` is for payments that the monitor has yet to give a rate."""
    days: defaultdict[date, Earned] = defaultdict(Earned)
    rows = Takings.objects.filter(period.holds("hour")).exclude(payments=0, challenges=0)
    hours = rows.values_list(Seconds("hour"), "fil_usd", "atto", "payments", "challenges")
    for hour, rate, text, payments, challenges in hours:
        day, atto = days[datetime.fromtimestamp(hour, period.zone).date()], int(text)
        day.atto += atto
        day.usd += atto / ATTO * (rate or fil_usd or 0)
        day.payments += payments
        day.challenges += challenges
    return days


def daily(period: Period, fil_usd: float | None) -> dict[date, Earned]:
    """Each day that earned or cost anything, the latest first."""
    days = paid_by_day(period, fil_usd)
    for cost in ledger_sums.table("day", period):
        days[cast(date, cost.day)].cost = cost.total
    return dict(sorted(days.items(), reverse=True))


def total(parts: Iterable[Earned]) -> Earned:
    whole = Earned()
    for part in parts:
        whole += part
    return whole
