"""The work that an instance did before we knew its address."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

import curio
from fleet.machines import records
from fleet.models import Attempt, Instance, Record
from fleet.rules import work

WINDOW = timedelta(days=1)


def read(reader: curio.Reader, address: str, since: datetime, now: datetime) -> list[Attempt]:
    """The attempts at this address, as unsaved rows with their blame settled. Raises CurioError."""
    rows: dict[int, Attempt] = {}
    while since <= now:
        found = reader.attempts(since, since + WINDOW, address=address)
        faults = set(_faults(reader, [attempt for attempt in found if attempt.blame]))
        for attempt in found:
            rows[attempt.id] = records.row_of(attempt, min(attempt.end, now))
            rows[attempt.id].fault = attempt.id in faults
        since += WINDOW
    return list(rows.values())


def credit(instance: Instance, found: Sequence[Attempt], since: datetime, floor: datetime | None, now: datetime) -> int:
    """Credit the past attempts to the instance, and return how many there were.

    Call this once, inside the `locked()` that maps the instance, and then save the instance.
    """
    rows = {row.id: row for row in found}
    # The monitor stores attempts at this address too, and may have added some since `found` was read.
    known = list(Attempt.objects.filter(address=instance.curio_address or "", instance=None, at__gte=since))
    for row in known:
        row.fault = row.id in rows and rows[row.id].fault
        rows[row.id] = row
    record = Record.objects.get(instances=instance)
    # Add a day at a time, oldest first, so that old evidence fades as it would have.
    for _, group in groupby(sorted(rows.values(), key=lambda row: row.at), key=lambda row: row.at.date()):
        day = list(group)
        at = max(day[-1].at, record.belief.as_of or since)
        records.tally(instance, record, day, work.busy_hours((row.start, row.end) for row in day if row.ok), at)
        for row in day:
            if row.fault:
                instance.errors += 1
                record.tally(row.task, errors=1)
        record.belief = record.belief.plus(at, errors=sum(row.fault for row in day))
    record.save()
    instance.save()
    # Store the rows so that the monitor does not count them again. It never reads rows below the floor.
    stored = [row for row in rows.values() if not floor or max(row.end, row.at) >= floor]
    Attempt.objects.bulk_create(
        stored, batch_size=500, update_conflicts=True, unique_fields=["id"], update_fields=["instance", "fault"]
    )
    records.settle_blame(now, now)
    return len(rows)


def _faults(reader: curio.Reader, failed: Sequence[curio.Attempt]) -> Iterator[int]:
    """Whose fault a failure was depends on how the other workers fared meanwhile, so their rows are read too."""
    for _, group in groupby(failed, key=lambda attempt: attempt.end.timestamp() // (6 * 3600)):
        together = list(group)
        around = reader.attempts(together[0].end - records.UNSETTLED, together[-1].end + records.UNSETTLED)
        failures = [work.Failure(a.id, a.task_id, a.address, a.blame, a.cause, a.end) for a in around if a.blame]
        faults = work.machine_faults(failures, len({attempt.address for attempt in around}))
        yield from (attempt.id for attempt in together if attempt.id in faults)
