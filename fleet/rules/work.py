"""Reading finished attempts: how long a worker was busy, and which failures were its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from curio.types import Blame

TOGETHER = timedelta(minutes=30)


class Failure(NamedTuple):
    id: int
    task_id: int
    address: str
    blame: str
    cause: str
    at: datetime


def busy_hours(intervals: Iterable[tuple[datetime, datetime]]) -> float:
    """The hours that the intervals cover. Attempts overlap inside cuzk, so their sum would make a worker look slow."""
    seconds, reached = 0.0, None
    for start, end in sorted(intervals):
        begin = max(start, reached) if reached else start
        if end > begin:
            seconds += (end - begin).total_seconds()
            reached = end
    return seconds / 3600


def machine_faults(failures: Sequence[Failure], workers: int) -> set[int]:
    """The ids of the failures that are their machine's own fault. `workers` is how many took work in that time."""
    failed_on: dict[int, set[str]] = defaultdict(set)
    seen: dict[tuple[str, int], set[str]] = defaultdict(set)
    for failure in failures:
        failed_on[failure.task_id].add(failure.address)
        seen[failure.cause, _slot(failure)].add(failure.address)

    def at_fault(failure: Failure) -> bool:
        sharing = len(set().union(*(seen[failure.cause, _slot(failure) + near] for near in (-1, 0, 1))))
        if sharing > 1 and (sharing >= workers or (sharing >= 3 and 2 * sharing > workers)):
            return False
        if failure.blame == Blame.BAD_PROOF:
            return len(failed_on[failure.task_id]) == 1
        if failure.blame == Blame.NETWORK:
            return sharing == 1 and workers > 1
        return failure.blame == Blame.MACHINE

    return {failure.id for failure in failures if at_fault(failure)}


def _slot(failure: Failure) -> int:
    return int(failure.at.timestamp() // TOGETHER.total_seconds())
