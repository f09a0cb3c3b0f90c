"""An operator's scheduled change as it was typed, and what it would do. Every way in shares this."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from fleet.gate import policy_changes
from fleet.models import Halt, ScheduledChange, current_policy
from fleet.operator import overrides, schedule, typed_times
from fleet.operator.input_checks import Invalid
from fleet.rules.policy import PolicyError, parse_filter
from fleet.rules.timetable import FILTER
from fleet.rules.words import when

# A start that has just passed means now. One that is older, or further off, is more likely a slip.
OLDEST_START, FURTHEST_START = timedelta(days=7), timedelta(days=100 * 365)
LIMITS = ("max_instances", "max_dph", "daily_budget")


class Order(NamedTuple):
    values: Mapping[str, Any]
    starts_at: datetime | None
    ends_at: datetime | None
    weekly: str

    @property
    def timing(self) -> dict[str, Any]:
        return {"starts_at": self.starts_at, "ends_at": self.ends_at, "weekly": self.weekly}


class Foreseen(NamedTuple):
    change: str  # in words, with its times resolved
    sentences: list[str]
    removes: bool  # With the fleet as it is now, the change would stop or destroy something.


def order(values: Mapping[str, Any], start: str, end: str, weekly: str, now: datetime) -> Order:
    """Times that name no zone are read in time_zone, or in the one among `values`. Raises Invalid."""
    if not (start.strip() or end.strip() or weekly.strip()):
        raise Invalid("Give a start, an end or a weekly window.")
    try:
        named = {schedule.ZONE: values[schedule.ZONE]} if schedule.ZONE in values else {}
        zone = current_policy().changed(named).zone
    except PolicyError as error:
        raise Invalid(str(error)) from None
    return Order(values, *times(start, end, now, zone), weekly.strip())


def times(start: str, end: str, now: datetime, zone: tzinfo) -> tuple[datetime | None, datetime | None]:
    """Raises Invalid."""
    starts_at = typed_times.read(start, now, zone)
    if starts_at and not -OLDEST_START <= starts_at - now <= FURTHEST_START:
        fault = "has passed" if starts_at < now else "is more than 100 years away"
        raise Invalid(f"The start {start.strip()!r} {fault}. It is now {when(now, zone)}.")
    return starts_at and max(starts_at, now), typed_times.moment(end, now, zone, starts_at)


def preview(asked: Order, now: datetime) -> Foreseen:
    """Raises Invalid."""
    return effect(schedule.draft(overrides.timetable(current_policy()), asked.values, now, **asked.timing), now)


def effect(made: schedule.Draft, now: datetime) -> Foreseen:
    then, standing = made.first.table.policy, current_policy()
    told = [f"time_zone becomes {made.zone} at once and stays so, since the window is read by it."] * bool(made.zone)
    told += parse_filter(then.offer_filter).warnings if FILTER in made.change.values else ()
    seen = policy_changes.preview(
        {name: value for name, value in then if value != getattr(standing, name)}, plain=False
    )
    if seen.effect.sentences and made.first.at > now:
        told.append(f"Suppose that the fleet is as it is now on {when(made.first.at, then.zone)}.")
    told += [*seen.effect.sentences, *_readiness(made, now), *made.warnings]
    if Halt.current(now):
        told.append("The fleet is halted, and no scheduled change ends a halt.")
    return Foreseen(made.change.described(now, then.zone), told, seen.removes)


def _readiness(made: schedule.Draft, now: datetime) -> Iterator[str]:
    """What could keep workers from being ready when a change that wants more of them begins."""
    under, then = made.under, made.first.table.policy
    more_instances, more_rate = then.min_instances > under.min_instances, then.target_rate > under.target_rate
    if made.first.at <= now or not (more_instances or more_rate):
        return
    if standstill := under.standstill or then.standstill:
        yield f"No worker boots ahead of it, because of {standstill}."
        return
    yield "The plan boots workers for it up to about two hours ahead."
    if not more_instances:
        yield "target_rate rents only while work arrives. To be ready for work that has not begun, add min_instances."
    if raised := [name for name in LIMITS if getattr(then, name) > getattr(under, name)]:
        yield f"They boot within the earlier {' and '.join(raised)}. To boot more, raise that three hours sooner."


def make(asked: Order, author: str, now: datetime, form_key: str = "") -> tuple[ScheduledChange, str]:
    """Also returns the receipt. Raises Refused."""
    row = schedule.add(asked.values, author, now, **asked.timing, form_key=form_key)
    change, zone = row.change, current_policy().zone
    if schedule.ZONE in row.values:
        zone = schedule.alone(row.values).zone
    receipt = f"{str(row).capitalize()}: {change.described(now, zone)}."
    if row.cancelled_by:
        return row, f"{receipt} {row.cancelled_by} has since cancelled it."
    if row.opened_at and (row.open or change.lasting):
        return row, f"{receipt} It is in force now."
    span = change.next_span(now, zone) if row.weekly else None
    return row, f"{receipt} It first opens on {when(span.start, zone)}." if span else receipt
