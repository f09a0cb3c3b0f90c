"""Finds the rows of Curio's history that we have not counted.

Ids do not arrive in order and rows come late or misdated, so there is no cursor. Each pass reads the latest rows, and
compares counts over the days before: only a stretch whose count differs is read again. In a large cluster a pass
compares the last few hours, and the older hours take turns.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import curio
from fleet.models import Attempt, Instance, Status, Worker

LATEST = timedelta(minutes=10)
AUDITED = timedelta(hours=24)
KEPT = timedelta(days=3)
ALWAYS_AUDITED = timedelta(hours=3)
HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
ROUND_MINUTES = 30  # Every older hour is compared once in this many minutes.
SMALLEST_STRETCH = timedelta(minutes=30)
FEW_ROWS = 50_000
ROWS_PER_PASS = 20_000
AROUND_MISDATED = timedelta(hours=2)
IDS_PER_QUERY = 900
ORIGIN = datetime.fromtimestamp(0, UTC)

Stretch = tuple[datetime, datetime]


@dataclass(slots=True)
class Batch:
    attempts: dict[int, curio.Attempt] = field(default_factory=dict)
    misdated: set[int] = field(default_factory=set)  # just finished, although dated long ago
    complete: bool = True  # false while catching up


def fetch(reader: curio.Reader, reading: curio.Reading, status: Status) -> Batch:
    now, batch = reading.at, Batch()
    last = min(status.history_read_at or now, now)
    since = last - (KEPT if Instance.objects.ours().exists() else AUDITED)
    since = max(since, status.history_floor or since)
    latest = max(since, now - LATEST)
    audited = [(since, latest)]
    watching = status.history_read_at and now - last < ROUND_MINUTES * MINUTE
    if watching and Attempt.objects.all()[FEW_ROWS:].exists():
        recent = max(since, last - ALWAYS_AUDITED)
        audited = [*_hours_due(since, recent, last, now), (recent, latest)]
        since = max(since, last - AUDITED)
    for rows in _stretches(reader, audited, latest):
        if len(batch.attempts) >= ROWS_PER_PASS:
            batch.complete = False
            break
        batch.attempts |= uncounted(rows)
    misdated = uncounted(_misdated(reader, reading, since))
    batch.attempts |= misdated
    batch.misdated = set(misdated)
    return batch


def uncounted(attempts: Iterable[curio.Attempt]) -> dict[int, curio.Attempt]:
    rows = {attempt.id: attempt for attempt in attempts}
    ids = list(rows)
    for start in range(0, len(ids), IDS_PER_QUERY):
        for known in Attempt.objects.filter(id__in=ids[start : start + IDS_PER_QUERY]).values_list("id", flat=True):
            del rows[known]
    return rows


def forget_old(status: Status, now: datetime) -> None:
    if status.history_read_at:
        floor = min(status.history_read_at, now) - KEPT
        status.history_floor = max(floor, status.history_floor or floor)
        Attempt.objects.filter(end__lt=floor, at__lt=floor).delete()


def _hours_due(since: datetime, until: datetime, last: datetime, now: datetime) -> Iterator[Stretch]:
    """The hours whose turn has come since the last pass. The clock alone sets the turns, so none is skipped."""
    turns = {minute % ROUND_MINUTES for minute in range(_count(last, MINUTE) + 1, _count(now, MINUTE) + 1)}
    for hour in range(_count(since, HOUR), _count(until, HOUR) + 1):
        if hour % ROUND_MINUTES in turns:
            start = ORIGIN + hour * HOUR
            yield max(start, since), min(start + HOUR, until)


def _count(moment: datetime, unit: timedelta) -> int:
    return (moment - ORIGIN) // unit


def _stretches(reader: curio.Reader, audited: list[Stretch], latest: datetime) -> Iterator[list[curio.Attempt]]:
    yield reader.attempts(latest)
    pending = list(audited)
    while pending:
        start, end = pending.pop()
        if reader.count_attempts(start, end) == Attempt.objects.filter(end__gte=start, end__lt=end).count():
            continue
        if end - start <= SMALLEST_STRETCH:
            yield reader.attempts(start, end)
        else:
            middle = start + (end - start) / 2
            pending += [(start, middle), (middle, end)]


def _misdated(reader: curio.Reader, reading: curio.Reading, since: datetime) -> Iterator[curio.Attempt]:
    """Finds attempts that a worker with a slow clock dated before every window, by the ids of tasks we saw it hold."""
    held = {task for ids in Worker.objects.exclude(curio_id=None).values_list("proof_ids", flat=True) for task in ids}
    held -= {task for worker in reading.workers for task in worker.proof_ids}
    last = {attempt.address: attempt.end for attempt in reader.attempts_of(held) if attempt.ok}
    for address, end in last.items():
        if end < since:
            yield from reader.attempts(end - AROUND_MISDATED, min(end + AROUND_MISDATED, since), address=address)
