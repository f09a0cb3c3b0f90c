"""Making and cancelling changes of policy that begin or end by themselves."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from fleet.models import Override, ScheduledChange, change_policy, current_policy, locked
from fleet.operator import overrides
from fleet.operator.input_checks import NAME_LIMIT, UNSTORABLE, Invalid, Refused
from fleet.rules import weekly as windows
from fleet.rules.policy import MOST_INSTANCES, Policy
from fleet.rules.timetable import FILTER, Change, Period, State, Timetable, advanced, forecast
from fleet.rules.words import when

MOST_CHANGES = 50  # that have yet to finish
CHECKED_AHEAD = timedelta(days=8)  # from a change's start, so that it meets every weekly window
SAME_TIME = timedelta(minutes=1)  # A command that says `2h`, sent twice, gives times this close.
ZONE = "time_zone"


class Draft(NamedTuple):
    """A change that has been checked, and not yet saved."""

    change: Change
    first: Period  # when it first begins, and what then stands
    under: Policy  # what would stand then without it
    warnings: list[str]
    zone: str = ""  # a time_zone that is set at once, since the change's weekly window is read by it


def listed() -> QuerySet[ScheduledChange]:
    """Every change, with what `state` needs."""
    return ScheduledChange.objects.annotate(holds=Exists(Override.objects.filter(change=OuterRef("pk"), ended_at=None)))


def state(row: ScheduledChange) -> State:
    """For a row of `listed`."""
    return row.change.state(holds=vars(row)["holds"], finished=bool(row.finished_at))


def add(
    values: Mapping[str, Any],
    author: str,
    now: datetime,
    *,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    weekly: str = "",
    proposed: bool = False,
    form_key: str = "",
) -> ScheduledChange:
    """If its time has come, it is in force on return. Asked twice, it is saved once. Raises Refused."""
    with locked():
        if form_key and (sent := ScheduledChange.objects.filter(form_key=form_key).first()):
            return sent
        table = overrides.keep_up(now) or Timetable(current_policy())
        made = draft(table, values, now, starts_at=starts_at, ends_at=ends_at, weekly=weekly, proposed=proposed)
        change, author = made.change, author[:NAME_LIMIT]
        if made.zone:
            change_policy({ZONE: made.zone}, author)
        live = ScheduledChange.objects.filter(finished_at=None)
        if twin := next((row for row in live if _same(row.change, change, now)), None):
            if twin == live[0] and _is_whole(twin):
                return twin
            twin.cancelled_by = author  # Scheduled again, it outranks what has come between.
            twin.save()
        elif len(live) >= MOST_CHANGES:
            raise Refused(f"The schedule holds {MOST_CHANGES} changes, which is its limit. Cancel one first.")
        row = ScheduledChange.objects.create(
            values=change.values,
            starts_at=change.starts_at,
            ends_at=change.ends_at,
            weekly=change.weekly.text if change.weekly else "",
            author=author,
            created_at=now,
            proposed=proposed,
            form_key=form_key,
        )
        overrides.keep_up(now)
        row.refresh_from_db()
    return row


def cancel(row: ScheduledChange, author: str, now: datetime) -> str:
    """If it is in force, it ends at once. Returns the receipt. Raises Refused, and then changes nothing."""
    with locked():
        overrides.keep_up(now)
        row.refresh_from_db()
        if row.cancelled_by:
            return f"{row.cancelled_by} had already cancelled {row}."
        if row.finished_at:
            raise Refused(f"There is nothing left to cancel: {row} has finished. Change the policy instead.")
        held = list(row.overrides.filter(ended_at=None).order_by("id").values_list("setting", flat=True))
        row.cancelled_by = author[:NAME_LIMIT]
        row.save()
        table = overrides.keep_up(now)
        assert table
        if errors := [error for layer, error in table.stuck.items() if layer.change == row.pk]:
            raise Refused(f"It was not cancelled, since without it {errors[0]}. Change that first.")
    text = table.policy.as_text()
    return " ".join([f"Cancelled {row}.", *(f"{name} is now {text[name] or 'unset'}." for name in held)])


def draft(
    table: Timetable,
    values: Mapping[str, Any],
    now: datetime,
    *,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    weekly: str = "",
    proposed: bool = False,
) -> Draft:
    """Checks a change against the policy that will stand when it begins. It reads no table. Raises Invalid."""
    try:
        window = windows.parse(weekly) if weekly.strip() else None
        conditions = {FILTER: values[FILTER]} if proposed and FILTER in values else {}
        text = alone({name: value for name, value in values.items() if name not in conditions}).as_text()
    except ValueError as error:
        raise Invalid(str(error)) from None
    typed = {name: text[name] for name in values} | conditions
    if unfit := [name for name, value in typed.items() if UNSTORABLE.search(value)]:
        raise Invalid(f"{unfit[0]} has a character that cannot be stored.")
    if zone := typed.pop(ZONE, "") if window else "":
        table = table.set_by_hand(table.policy.changed({ZONE: zone}), [ZONE])
    if not typed:
        raise Invalid(f"Give at least one setting to change{' besides time_zone' * bool(zone)}, like max_dph=5.")
    change = Change(max(table.changes, default=0) + 1, typed, "", max(starts_at or now, now), ends_at, window, proposed)
    if ends_at and ends_at <= change.starts_at:
        start, end = (when(at, table.policy.zone) for at in (change.starts_at, ends_at))
        raise Invalid(f"It would end on {end}, which is not after its start on {start}.")
    if not (span := change.next_span(now, table.policy.zone)):
        raise Invalid("Its weekly window does not open between its start and its end.")
    table = advanced(advanced(table, now), max(now, span.start - timedelta(seconds=1)))
    periods = list(forecast(table.adding(change), span.start, span.start + CHECKED_AHEAD))
    first = next((period for period in periods if period.table.changes[change.key].last), periods[0])
    if misfit := first.table.errors.get(change.key):
        raise Invalid(f"It does not fit the policy that stands on {when(first.at, table.policy.zone)}: {misfit}.")
    without = list(forecast(table, span.start, span.start + CHECKED_AHEAD))
    known = troubles(without)
    warnings = [
        *_overlaps(periods, change, now),
        *(text for text in troubles(periods, change.key) if text not in known),
    ]
    return Draft(change, first, without[0].table.policy, warnings, zone)


def alone(values: Mapping[str, Any]) -> Policy:
    """These values over defaults that leave room for any of them. Raises PolicyError."""
    return Policy.of({"max_instances": MOST_INSTANCES}, values)


def troubles(periods: Sequence[Period], unsaved: int = 0) -> list[str]:
    """The first time that each change will fail to begin or to end."""
    found: dict[int, str] = {}
    for at, table in periods:
        failures = [(key, "begin", error) for key, error in table.errors.items()]
        for key, verb, error in failures + [(layer.change, "end", error) for layer, error in table.stuck.items()]:
            name = "this change" if key == unsaved else table.changes[key]
            found.setdefault(key, f"On {when(at, table.policy.zone)}, {name} cannot {verb}: {error}.")
    return list(found.values())


def _overlaps(periods: Sequence[Period], change: Change, now: datetime) -> Iterator[str]:
    together = (layer for _, table in periods if table.holds(change.key) for layer in table.layers)
    for key in sorted({layer.change for layer in together if layer.setting in change.values} - {change.key}):
        if _same(periods[0].table.changes[key], change, now):
            yield f"It repeats scheduled change {key}, so only one of the two is kept."
        else:
            yield f"It overlaps scheduled change {key}. While both are in force, the one that began later wins."


def _same(old: Change, new: Change, now: datetime) -> bool:
    times = ((max(old.starts_at, now), new.starts_at), (old.ends_at, new.ends_at))
    close = all(one == other or (one and other and abs(one - other) < SAME_TIME) for one, other in times)
    return close and (old.values, old.weekly) == (new.values, new.weekly) and not (old.proposed or new.proposed)


def _is_whole(row: ScheduledChange) -> bool:
    """Nothing that an operator has done since stands against it."""
    return not row.held_back and (not row.open or row.overrides.filter(ended_at=None).count() == len(row.values))
