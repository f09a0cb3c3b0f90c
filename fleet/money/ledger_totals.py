"""Splits rows of the ledger into parts that add up. For a long period, fleet.money.ledger_sums is far faster."""

from datetime import datetime
from typing import Literal

from django.db.models import F, QuerySet, Sum
from django.db.models.functions import Least

from fleet.models import Spend
from fleet.money import ledger

By = Literal["day", "machine", "instance"]
PARTS = ("boot", "proving", "idle", "disk", "bandwidth")

# A proof counts in the hour in which it ended, so an hour's busy dollars can pass its rent.
_PROVING = Least("busy", "work")
_SUMS = {
    "boot_dollars": Sum("boot", default=0),
    "proving_dollars": Sum(_PROVING, default=0),
    "idle_dollars": Sum(F("work") - _PROVING, default=0),
    "disk_dollars": Sum("disk", default=0),
    "bandwidth_dollars": Sum("bandwidth", default=0),
}


def parts(start: datetime, end: datetime) -> dict[str, float]:
    """Our dollars in the clock hours from `start` up to, but without, `end`."""
    return parts_of(Spend.objects.filter(hour__gte=start, hour__lt=end))


def parts_of(rows: QuerySet[Spend]) -> dict[str, float]:
    sums = rows.aggregate(**_SUMS)
    return {part: sums[f"{part}_dollars"] for part in PARTS}


def with_parts(rows: QuerySet[Spend]) -> QuerySet[Spend]:
    """Adds the PARTS that are not stored, the total, and Vast.ai's ids of the instance and its machine."""
    ids = {"vast_id": F("instance__vast_id"), "machine_id": F("instance__machine_id")}
    return rows.annotate(proving=_PROVING, idle=F("work") - _PROVING, total=ledger.TOTAL, **ids)
