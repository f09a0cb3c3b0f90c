"""No payment names a worker, so each day's earnings are shared by that day's market work. It is an estimate.

Market work is kept by UTC day. When a period holds only part of one, each instance's work is scaled by the share of
that day's proofs that it made within the period.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from django.db.models import Q, QuerySet, Sum

from curio.types import MARKET_TASK
from fleet.models import Attempt, Instance, MarketWork, Spend, Status, locked
from fleet.money import earnings, ledger, ledger_sums
from fleet.money.earnings import Earned, Seconds
from fleet.operator.periods import Period

By = Literal["instance", "machine"]
Work = list[tuple[int, int | None, float]]  # The UTC day in seconds, the instance or machine, and its units.
Cut = dict[date, dict[int, float]]  # For a UTC day that a period cuts, the units of each MarketWork row within it.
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
    cut = _cut_days(period)
    if not (work := _work(by, Q(**{f"{KEYS[by]}__in": keys}), period, cut)):
        return defaultdict(Earned)
    worked = Period.of_days(_date(min(row[0] for row in work)), _date(max(row[0] for row in work)))
    span = Period(max(worked.start, period.start), min(worked.end, period.end))
    return _shared(work, span, cut, earnings.paid_by_day(span, fil_usd))


def table(by: By, period: Period, fil_usd: float | None) -> dict[int | None, Earned]:
    """The best paid first. None has what our instances did not earn, so that the rows add up to the days."""
    days = earnings.paid_by_day(Period(period.start, period.end), fil_usd)
    cut, paid = _cut_days(period), earnings.total(days.values())
    shares = _shared(_work(by, Q(instance__isnull=False), period, cut), period, cut, days)
    if (atto := paid.atto - sum(share.atto for share in shares.values())) > 0:
        shares[None] = Earned(atto, max(0, paid.usd - sum(share.usd for share in shares.values())))
    for key, dollars in ledger_sums.dollars_by_key(by, period):
        shares[key].cost += dollars
    return dict(sorted(shares.items(), key=lambda item: (-item[1].atto, item[0] or 0)))


def _touched(period: Period) -> QuerySet[MarketWork]:
    return MarketWork.objects.filter(day__range=(period.start.date(), (period.end - timedelta.resolution).date()))


def _cut_days(period: Period) -> Cut:
    cut: Cut = {}
    for day in {edge.date() for edge in (period.start, period.end) if edge.time() != time.min}:
        hours = Spend.objects.filter(Period.of_days(day, day).holds("hour")).values_list("instance")
        proofs = list(hours.annotate(whole=Sum("proofs"), part=Sum("proofs", filter=period.holds("hour"), default=0)))
        shares = {key: part / whole for key, whole, part in proofs if whole}
        # Workers that are not ours have no ledger, so they are taken to keep pace with the fleet.
        usual = sum(row[2] for row in proofs) / sum(row[1] for row in proofs) if shares else 1
        done = MarketWork.objects.filter(day=day).values_list("pk", "instance", "units")
        cut[day] = {pk: round(WEIGHT * units * shares.get(key, usual)) / WEIGHT for pk, key, units in done}
    return cut


def _work(by: By, chosen: Q, period: Period, cut: Cut) -> Work:
    scaled = {pk: units for day in cut.values() for pk, units in day.items()}
    rows = _touched(period).filter(chosen).values_list(Seconds("day"), KEYS[by], "units", "pk")
    return [(day, key, scaled.get(pk, units)) for day, key, units, pk in rows]


def _shared(work: Work, period: Period, cut: Cut, paid: defaultdict[date, Earned]) -> defaultdict[int | None, Earned]:
    """`paid` is by UTC day."""
    everyone = dict(_touched(period).values_list("day").annotate(Sum("units")))
    everyone |= {day: sum(units.values()) for day, units in cut.items()}
    pots = {day: (paid[_date(day)], round(WEIGHT * everyone[_date(day)]) or 1) for day in {row[0] for row in work}}
    shares: defaultdict[int | None, Earned] = defaultdict(Earned)
    for day, key, units in work:
        share, part, (pot, whole) = shares[key], round(WEIGHT * units), pots[day]
        share.atto += pot.atto * part // whole
        share.usd += pot.usd * part / whole
    return shares


def _date(seconds: int) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()
