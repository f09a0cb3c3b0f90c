"""Times the work that idle workers leave untried, and writes it off after `hold_hours`. Call inside `locked()`."""

from collections.abc import Container
from datetime import datetime, timedelta

import curio
from fleet.models import UntriedTask
from fleet.operator import alerts
from fleet.rules import demand
from fleet.rules.concerns import Concern, Severity
from fleet.rules.policy import Policy
from fleet.rules.words import counted, span

ALERT = "untaken"  # the alert's key and source
# A gap between readings counts for at most this long, since we cannot say what the workers did during it.
LONGEST_GAP = timedelta(minutes=30)
NAMED, BATCH = 5, 500


def write_off(reading: curio.Reading, policy: Policy, ours: Container[str], last: datetime | None) -> curio.Reading:
    """The reading without the work that is written off. `last` is the time of the previous reading."""
    now, queue = reading.at, {work.name: work for work in reading.queue}
    limit = max(policy.hold_hours * demand.HOUR, demand.STALLED_AFTER)
    passed_over = demand.passed_over(reading, policy, ours)
    stored = {row.name: row for row in UntriedTask.objects.all()}
    rows = {name: row for name, row in stored.items() if name in queue and row.mark == queue[name].mark}
    if reading.flow.running and any(stored[name].hours * demand.HOUR >= limit for name in stored.keys() - rows):
        # Workers have started on what was written off, so the rest is a backlog again.
        rows = {name: row for name, row in rows.items() if queue[name].task in passed_over}
    ended = [row.pk for name, row in stored.items() if name not in rows]
    for start in range(0, len(ended), BATCH):
        UntriedTask.objects.filter(pk__in=ended[start : start + BATCH]).delete()

    left = [
        rows.setdefault(name, UntriedTask(name=name, mark=work.mark))
        for name, work in queue.items()
        if work.task in passed_over
    ]
    for row in left:
        if last and row.passed_over_at == last < now:
            row.hours += min(now - last, LONGEST_GAP) / demand.HOUR
        row.pk, row.passed_over_at = None, now
    UntriedTask.objects.bulk_create(
        left, BATCH, update_conflicts=True, unique_fields=["name"], update_fields=["hours", "passed_over_at"]
    )
    untaken = [name for name, row in rows.items() if row.hours * demand.HOUR >= limit]
    alerts.sync([_concern(untaken, limit)] if untaken else [], ALERT, now)
    return demand.without(reading, set(untaken)) if untaken else reading


def _concern(names: list[str], limit: timedelta) -> Concern:
    more = f" and {len(names) - NAMED} more" * (len(names) > NAMED)
    text = (
        f"Live, idle workers have left {counted(len(names), 'proof')} untried for {span(limit)}: "
        f"{', '.join(sorted(names)[:NAMED])}{more}. That work no longer counts as demand, and nothing is rented for "
        "it. Find out in Curio why no worker takes it."
    )
    return Concern(ALERT, Severity.WARNING, text)
