"""Dollars by instance and hour. Call these inside `locked()`, and save the instance afterwards."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import F, Model, Q, Sum

from fleet.models import Bill, Instance, Record, Spend
from fleet.rules.lifecycle import Phase
from fleet.rules.record import PROOF_GB

HOUR = timedelta(hours=1)
DUST = 1e-6
KINDS = ("boot", "work", "disk", "bandwidth")
TOTAL = F("boot") + F("work") + F("disk") + F("bandwidth")


def hour_of(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)


def book(instance: Instance, at: datetime, **amounts: float) -> None:
    row = {"instance_id": instance.pk, "hour": hour_of(at)}
    if not _increase(Spend, row, amounts):
        Spend.objects.create(**row, **amounts)
    add_to_totals(instance, sum(amounts.get(name, 0) for name in KINDS), amounts.get("bandwidth", 0))


def add_to_totals(instance: Instance, dollars: float, bandwidth: float) -> None:
    instance.dollars += dollars
    instance.bandwidth_dollars += bandwidth
    if dollars and instance.record_id:
        _increase(Record, {"id": instance.record_id}, {"dollars": dollars})


def meter(instance: Instance, vast_id: int, traffic: float, now: datetime) -> None:
    """`traffic` is the cost of all its bytes so far. Book what no estimate, charge or earlier reading has covered."""
    if traffic > instance.bandwidth_dollars + DUST:
        bill = Bill.objects.get_or_create(vast_id=vast_id)[0]
        if (new := traffic - max(instance.bandwidth_dollars, bill.metered)) > DUST:
            # An adopted instance's first reading is traffic from before it was ours.
            if instance.offer_id or bill.metered or instance.bandwidth_dollars:
                book(instance, now, bandwidth=new)
            bill.metered = traffic
            bill.save()


def accrue(instance: Instance, now: datetime) -> None:
    """Book its rent up to `now`, at the rate of the status last seen. A doubtful status counts in full."""
    since = instance.billed_to or instance.created_at
    gpu = 0 if instance.halted else instance.dph - instance.disk_dph
    use = "work" if instance.live_at and instance.phase != Phase.BOOTING else "boot"
    if instance.shown.status != "offline":
        for start, hours in _by_hour(since, now):
            book(instance, start, **{use: gpu * hours, "disk": instance.disk_dph * hours})
    instance.billed_to = max(since, now)


def last_day(now: datetime) -> tuple[float, float]:
    """The last 24 hours' dollars, and among them the traffic that the proofs' own inputs do not explain.

    Rent counts at our own estimate, so that no charge row can trip the budget or loosen it. Hours still to come were
    booked by a clock that ran ahead, and count in their turn.
    """
    start = now - 24 * HOUR
    oldest = Q(hour=hour_of(start))
    sums = Spend.objects.filter(hour__range=(hour_of(start), now + HOUR / 2)).aggregate(
        total=Sum(TOTAL - F("corrected"), default=0),
        traffic=Sum(F("bandwidth") - PROOF_GB * F("proofs") * F("instance__download_per_gb"), default=0),
        oldest_rent=Sum(TOTAL - F("corrected") - F("bandwidth"), filter=oldest, default=0),
    )
    # Only part of the oldest hour's rent lies within the day.
    return sums["total"] - sums["oldest_rent"] * ((start - hour_of(start)) / HOUR), max(0, sums["traffic"])


def _increase(model: type[Model], row: Mapping[str, Any], amounts: Mapping[str, float]) -> bool:
    """Whether there was such a row. Plain SQL, as each pass does this for every instance, and F() is slow to build."""
    sums = ", ".join(f'"{name}" = "{name}" + %s' for name in amounts)
    where = " AND ".join(f'"{name}" = %s' for name in row)
    keys = [connection.ops.adapt_datetimefield_value(key) if isinstance(key, datetime) else key for key in row.values()]
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE {model._meta.db_table} SET {sums} WHERE {where}", [*amounts.values(), *keys])
        return bool(cursor.rowcount)


def _by_hour(since: datetime, until: datetime) -> Iterator[tuple[datetime, float]]:
    while since < until:
        end = min(hour_of(since) + HOUR, until)
        yield since, (end - since) / HOUR
        since = end
