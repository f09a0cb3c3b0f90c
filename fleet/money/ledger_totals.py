"""Reads the ledger: dollars by day, machine or instance, in parts that add up."""

from datetime import UTC, datetime
from typing import Any, Literal, cast

from django.db.models import F, QuerySet, Sum
from django.db.models.functions import Least, TruncDate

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
_GROUPS: dict[By, dict[str, Any]] = {
    "day": {"day": TruncDate("hour", tzinfo=UTC)},
    "machine": {"machine_id": F("instance__machine_id")},
    "instance": {"vast_id": F("instance__vast_id"), "label": F("instance__label")},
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


def grouped(rows: QuerySet[Spend], by: By) -> QuerySet[Spend, dict[str, Any]]:
    sums: Any = rows.values(**_GROUPS[by]).annotate(**_SUMS, dollars=Sum(ledger.TOTAL), proof_count=Sum("proofs"))
    order = ["-day"] if by == "day" else ["-dollars", *_GROUPS[by]]
    return cast("QuerySet[Spend, dict[str, Any]]", sums.order_by(*order))
