"""No payment names a worker, so each day's earnings are shared by that day's market work. It is an estimate.

Market work is kept by UTC day. When a period holds only part of one, the payments of that part are shared by the work
of the whole day.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from django.db.models import Q, QuerySet, Sum

from curio.types import MARKET_TASK
from fleet.models import Attempt, Instance, MarketWork, Status, locked
from fleet.money import earnings, ledger, ledger_sums
from fleet.money.earnings import Earned, Seconds
from fleet.operator.periods import Period

By = Literal["instance", "machine"]
Work = list[tuple[int, int | None, float]]  # The UTC day in seconds, the instance or machine, and its units.
KEYS: dict[By, str] = {"instance": "instance", "machine": "instance__machine"}
EVERY, DAY = timedelta(minutes=5), timedelta(days=1)
WEIGHT = 10  # Units come in tenths, and whole weights keep attoFIL whole.


def keep_up(status: Status) -> None:
    """Sum the market's attempts by day, before they are forgotten."""
    read, last = status.history_read_at, status.shared_at
    if not read or (last and abs(read - last) < EVERY):
        return
    floor = min(status.history_floor or read, read)
    # Attempts can come late, so once an hour the day before is summed again.
    same_hour = last and ledger.hour_of(last) == ledger.hour_of(read)
    day = (read if same_hour else max(floor, min(last or floor, read) - DAY)).date()
    while (start := datetime.combine(day, time.min, UTC)) <= read:
        done = Attempt.objects.filter(ok=True, task=MARKET_TASK, at__gte=start, at__lt=start + DAY)
        sums = dict(done.values_list("instance").annotate(Sum("units")))
        known = MarketWork.objects.filter(day=day)
        if sums and (start >= floor or not known.exists()):  # A day that is partly forgotten keeps its sums.
            with locked():
                known.delete()
                MarketWork.objects.bulk_create(MarketWork(day=day, instance_id=k, units=u) for k, u in sums.items())
        day += DAY
    Status.set(shared_at=read)


def of(by: By, keys: Iterable[int], fil_usd: float | None) -> defaultdict[int | None, Earned]:
    """All that these instances or machines have earned, beside all that they have cost."""
    keys = list(keys)
    shares = paid_to(by, keys, Period(), fil_usd)
    own = "pk" if by == "instance" else "machine"
    for key, dollars in Instance.objects.ours().filter(**{f"{own}__in": keys}).values_list(own, "dollars"):
        shares[key].cost += dollars
    return shares


def paid_to(by: By, keys: list[int], period: Period, fil_usd: float | None) -> defaultdict[int | None, Earned]:
    """What these instances or machines earned in the period, with no cost."""
    if not (work := _work(by, Q(**{f"{KEYS[by]}__in": keys}), period)):
        return defaultdict(Earned)
    worked = Period.of_days(_date(min(row[0] for row in work)), _date(max(row[0] for row in work)))
    span = Period(max(worked.start, period.start), min(worked.end, period.end))
    return _shared(work, span, earnings.paid_by_day(span, fil_usd))


def table(by: By, period: Period, fil_usd: float | None) -> dict[int | None, Earned]:
    """The best paid first. None has what our instances did not earn, so that the rows add up to the days."""
    days = earnings.paid_by_day(Period(period.start, period.end), fil_usd)
    shares, paid = _shared(_work(by, Q(instance__isnull=False), period), period, days), earnings.total(days.values())
    if (atto := paid.atto - sum(share.atto for share in shares.values())) > 0:
        shares[None] = Earned(atto, max(0, paid.usd - sum(share.usd for share in shares.values())))
    for key, dollars in ledger_sums.dollars_by_key(by, period):
        shares[key].cost += dollars
    return dict(sorted(shares.items(), key=lambda item: (-item[1].atto, item[0] or 0)))


def _touched(period: Period) -> QuerySet[MarketWork]:
    return MarketWork.objects.filter(day__range=(period.start.date(), (period.end - timedelta.resolution).date()))


def _work(by: By, chosen: Q, period: Period) -> Work:
    return list(_touched(period).filter(chosen).values_list(Seconds("day"), KEYS[by], "units"))


def _shared(work: Work, period: Period, paid: defaultdict[date, Earned]) -> defaultdict[int | None, Earned]:
    """`paid` is by UTC day."""
    everyone = dict(_touched(period).values_list("day").annotate(Sum("units")))
    pots = {day: (paid[_date(day)], round(WEIGHT * everyone[_date(day)])) for day in {row[0] for row in work}}
    shares: defaultdict[int | None, Earned] = defaultdict(Earned)
    for day, key, units in work:
        share, part, (pot, whole) = shares[key], round(WEIGHT * units), pots[day]
        share.atto += pot.atto * part // whole
        share.usd += pot.usd * part / whole
    return shares


def _date(seconds: int) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()
