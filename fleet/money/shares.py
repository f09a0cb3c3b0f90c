"""No payment names a worker, so each day's earnings are shared by that day's market work. It is an estimate."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from django.db.models import Q, Sum

from curio.types import MARKET_TASK
from fleet.models import Attempt, Instance, MarketWork, Spend, Status, locked
from fleet.money import earnings, ledger
from fleet.money.earnings import Earned

By = Literal["instance", "machine"]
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
    shares = _shared(by, Q(**{f"{KEYS[by]}__in": keys}), fil_usd)
    own = "pk" if by == "instance" else "machine"
    for key, dollars in Instance.objects.ours().filter(**{f"{own}__in": keys}).values_list(own, "dollars"):
        shares[key].cost += dollars
    return shares


def table(by: By, since: date | None, until: date | None, fil_usd: float | None) -> dict[int | None, Earned]:
    """The best paid first. None has what our instances did not earn, so that the rows add up to the days."""
    hours = earnings.hours(since, until)
    shares = _shared(by, Q(day__range=(since or date.min, until or date.max), instance__isnull=False), fil_usd)
    paid, shared = earnings.total(earnings.paid_by_day(hours, fil_usd).values()), earnings.total(shares.values())
    if paid.atto > shared.atto:
        shares[None] = Earned(paid.atto - shared.atto, max(0, paid.usd - shared.usd))
    for key, dollars in Spend.objects.filter(hours).values_list(KEYS[by]).annotate(dollars=Sum(ledger.TOTAL)):
        shares[key].cost += dollars
    return dict(sorted(shares.items(), key=lambda item: (-item[1].atto, item[0] or 0)))


def _shared(by: By, chosen: Q, fil_usd: float | None) -> defaultdict[int | None, Earned]:
    shares: defaultdict[int | None, Earned] = defaultdict(Earned)
    if work := list(MarketWork.objects.filter(chosen).order_by("day").values_list("day", KEYS[by], "units")):
        span = work[0][0], work[-1][0]
        days = earnings.paid_by_day(earnings.hours(*span), fil_usd)
        everyone = dict(MarketWork.objects.filter(day__range=span).values_list("day").annotate(Sum("units")))
        for day, key, units in work:
            part, whole = round(WEIGHT * units), round(WEIGHT * everyone[day])
            shares[key].atto += days[day].atto * part // whole
            shares[key].usd += days[day].usd * part / whole
    return shares
