"""Answers what any period cost, by day, machine or instance, without reading each hour of each instance.

Triggers on the ledger keep two tables of sums: the fleet's for each hour, and each instance's for each UTC day. Like
indexes, they have no model and are not in a backup. The migration named ledger_sums makes them. On SQLite, a migration
that rebuilds the ledger's table drops the triggers, and must make them again.

An hour belongs to the period, and to the day, in which it starts.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from math import ceil
from typing import Any, Literal, overload

from django.db import connection

from fleet.money.ledger_totals import PARTS, By
from fleet.operator.periods import Period

SECONDS_A_DAY = 86_400
_FIGURES = (*PARTS, "proofs")
_SUMS = ", ".join(f"SUM({name}) AS {name}" for name in _FIGURES)
_TOTAL = f"SUM({' + '.join(PARTS)})"
_WITH_MACHINE = "JOIN (SELECT id, machine_id FROM fleet_instance) rentals ON rentals.id = instance_id"


@dataclass(slots=True)
class Cost:
    """Dollars in parts that add up, and the day, machine or instance that they belong to."""

    boot: float
    proving: float
    idle: float
    disk: float
    bandwidth: float
    total: float
    proofs: int
    day: date | None = None
    machine_id: int | None = None
    instance_id: int | None = None  # Vast.ai's
    label: str | None = None
    key: int | None = None  # our own id of the instance

    @classmethod
    def of(cls, figures: Iterable[Any], **names: Any) -> "Cost":
        *parts, proofs = [figure or 0 for figure in figures]
        # Sums that are kept by adding and subtracting gather dust far below a cent.
        boot, proving, idle, disk, bandwidth, total = [round(each * 1e9) / 1e9 for each in (*parts, sum(parts))]
        return cls(boot, proving, idle, disk, bandwidth, total, int(proofs), **names)

    @property
    def per_proof(self) -> float | None:
        return self.total / self.proofs if self.proofs else None


def table(by: By, period: Period) -> Sequence[Cost]:
    """The latest day, or the dearest machine or instance, comes first."""
    return {"day": _by_day, "machine": _by_machine, "instance": _ByInstance}[by](period)


def total(period: Period) -> Cost:
    return Cost.of(_fetch(f"SELECT {_SUMS} FROM fleet_spend_by_hour WHERE {_within('hour', *_seconds(period))}")[0])


def dollars_by_key(by: Literal["machine", "instance"], period: Period) -> list[tuple[int | None, float]]:
    """Only the totals, in no order. An instance goes by our own id."""
    source, values = _entries(period)
    key, join = ("machine_id", _WITH_MACHINE) if by == "machine" else ("instance_id", "")
    return _fetch(f"SELECT {key}, {_TOTAL} FROM {source} {join} GROUP BY {key}", values)


def _by_day(period: Period) -> list[Cost]:
    days = defaultdict(list)
    sql = f"SELECT hour, {', '.join(_FIGURES)} FROM fleet_spend_by_hour WHERE {_within('hour', *_seconds(period))}"
    for row in _fetch(sql):
        days[datetime.fromtimestamp(row[0], period.zone).date()].append(row[1:])
    return [Cost.of(map(sum, zip(*days[day], strict=True)), day=day) for day in sorted(days, reverse=True)]


def _by_machine(period: Period) -> list[Cost]:
    source, values = _entries(period)
    rows = _fetch(f"SELECT machine_id, {_SUMS} FROM {source} {_WITH_MACHINE} GROUP BY machine_id", values)
    costs = (Cost.of(figures, machine_id=machine_id) for machine_id, *figures in rows)
    return sorted(costs, key=lambda cost: (-cost.total, cost.machine_id or 0))


class _ByInstance(Sequence[Cost]):
    """A year can have tens of thousands of instances, so the database picks out the page that is asked for."""

    def __init__(self, period: Period) -> None:
        self.source, self.values = _entries(period)

    def __len__(self) -> int:
        return int(
            _fetch(f"SELECT COUNT(*) FROM (SELECT DISTINCT instance_id FROM {self.source}) ids", self.values)[0][0]
        )

    def __iter__(self) -> Iterator[Cost]:
        return iter(self[:])

    @overload
    def __getitem__(self, index: int) -> Cost: ...
    @overload
    def __getitem__(self, index: slice) -> list[Cost]: ...
    def __getitem__(self, index: int | slice) -> Cost | list[Cost]:
        if isinstance(index, int):
            return self[:][index]
        start = index.start or 0
        page = f"LIMIT {(index.stop or 2**62) - start:d} OFFSET {start:d}"
        sums = f"SELECT instance_id, {_TOTAL} AS total, {_SUMS} FROM {self.source} GROUP BY instance_id"
        order = "ORDER BY total DESC, instance_id"
        rows = _fetch(
            f"SELECT instance_id, vast_id, label, machine_id, {', '.join(f'page.{name}' for name in _FIGURES)} "
            f"FROM ({sums} {order} {page}) page JOIN fleet_instance ON id = instance_id {order}",
            self.values,
        )
        return [
            Cost.of(figures, key=key, instance_id=vast_id, label=label, machine_id=machine_id)
            for key, vast_id, label, machine_id, *figures in rows
        ]


def _entries(period: Period) -> tuple[str, Sequence[Any]]:
    """SQL for rows that add up to the period: its whole UTC days from their sums, and its two ends from the ledger."""
    start, end = _seconds(period)
    first = min(ceil(start / SECONDS_A_DAY) * SECONDS_A_DAY, end)
    last = max(end // SECONDS_A_DAY * SECONDS_A_DAY, first)
    sql = f"SELECT instance_id, {', '.join(_FIGURES)} FROM fleet_spend_by_day WHERE {_within('day', first, last)}"
    values: list[Any] = []
    for since, until in ((start, first), (last, end)):
        if since < until:
            sql += (
                " UNION ALL SELECT instance_id, boot, CASE WHEN busy < work THEN busy ELSE work END,"
                " CASE WHEN busy < work THEN work - busy ELSE 0 END, disk, bandwidth, proofs"
                " FROM fleet_spend WHERE hour >= %s AND hour < %s"
            )
            values += [
                connection.ops.adapt_datetimefield_value(datetime.fromtimestamp(at, UTC)) for at in (since, until)
            ]
    return f"({sql}) entries", values


def _seconds(period: Period) -> tuple[int, int]:
    return ceil(period.start.timestamp()), ceil(period.end.timestamp())


def _within(column: str, start: int, end: int) -> str:
    return f"{column} >= {start:d} AND {column} < {end:d}"


def _fetch(sql: str, values: Sequence[Any] = ()) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall())
