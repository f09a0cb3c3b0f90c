"""The coming week: each scheduled change, and what will be in force when."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from fleet.models import current_policy
from fleet.operator import overrides, schedule
from fleet.rules import timetable
from fleet.rules.policy import Policy
from fleet.rules.timetable import Change, Period, State
from fleet.rules.weekly import Span

DAYS = 8  # Today has partly gone, so a whole week ends on the eighth.


@dataclass(frozen=True, slots=True)
class Stretch:
    """A time in which the policy stays the same."""

    start: datetime
    end: datetime
    cause: str  # what begins or ends at its start; empty for the present
    values: dict[str, str]  # of every setting that the schedule touches, as they would be typed
    changed: list[str]  # the settings that differ from those of the stretch before


class Entry(NamedTuple):
    change: Change
    timing: str
    state: State
    spans: list[Span]  # when it holds during the week


@dataclass(frozen=True, slots=True)
class Week:
    time_zone: str
    midnights: list[datetime]  # from today's start to the week's end
    entries: list[Entry]
    stretches: list[Stretch]
    troubles: list[str]


def coming_week(now: datetime) -> Week:
    """It includes what is due and not yet applied, and it stores nothing."""
    stored = overrides.timetable(current_policy())
    zone = stored.policy.zone
    today = now.astimezone(zone).date()
    midnights = [datetime.combine(today + timedelta(day), time(), zone) for day in range(DAYS + 1)]
    end = midnights[-1].astimezone(UTC)
    periods = [period for period in timetable.forecast(stored, now, end) if period.at < end]
    present, names = periods[0].table, {name for change in stored.changes.values() for name in change.values}
    entries = [
        Entry(change, change.timing(now, zone), change.state(holds=present.holds(key)), _spans(change, periods, end))
        for key, change in sorted(present.changes.items())
        if not present.finished(change, now)
    ]
    stretches = list(_stretches(periods, end, names))
    return Week(zone.key, midnights, entries, stretches, schedule.troubles(periods))


def _stretches(periods: list[Period], end: datetime, names: Collection[str]) -> Iterator[Stretch]:
    firsts = [next(same) for _, same in groupby(periods, lambda period: period.table.policy)]
    before: dict[str, str] = {}
    for (start, table), until in zip(firsts, [*(period.at for period in firsts[1:]), end], strict=True):
        text = table.policy.as_text()
        values = {name: text[name] for name in Policy.model_fields if name in names}
        changed = [name for name in before if before[name] != values[name]]
        yield Stretch(start, until, table.cause if before else "", values, changed)
        before = values


def _spans(change: Change, periods: list[Period], end: datetime) -> list[Span]:
    def holds(period: Period) -> bool:
        then = period.table.changes[change.key]
        return then.open and not then.problem if change.lasting else period.table.holds(change.key)

    edges = [(next(same).at, held) for held, same in groupby(periods, holds)]
    return [Span(start, until) for (start, held), (until, _) in pairwise([*edges, (end, False)]) if held]
