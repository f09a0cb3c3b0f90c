"""A stretch of the past, read from the `since`, `until` and `tz` that people type."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from django.db.models import Q
from django.utils.dateparse import parse_datetime, parse_time
from pydantic import TypeAdapter

from fleet.operator.input_checks import Invalid
from fleet.rules.weekly import day_named
from fleet.rules.zones import without_zone, zone_named

DAY = timedelta(days=1)
# No record lies outside these, and a time between them can be moved to any zone.
EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
LONGEST_TEXT = 60
DAYS_AGO = {"today": 0, "yesterday": 1}
NAMED_DAY = re.compile(r"^(today|yesterday|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*),?(?: at)?")
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?")
AGO = re.compile(r"-?(\d{1,4}) ?([mhdw]|(?:min|minute|hr|hour|day|week)s?)(?: ago)?")
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
LOOSE_DATE = re.compile(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
# An unescaped "+" in an address arrives as a space.
LOST_PLUS = re.compile(r"([T ]\d\d?:?\d\d[\d:.,]*|T\d\d) +(\d\d(?::?\d\d)?)$")
_DATE = TypeAdapter(date)


@dataclass(frozen=True, slots=True)
class Period:
    """From `start` up to, but without, `end`. Its days are those of `zone`."""

    start: datetime = EARLIEST
    end: datetime = LATEST
    zone: tzinfo = UTC

    @classmethod
    def of_days(cls, first: date | None, last: date | None, zone: tzinfo = UTC) -> "Period":
        """Both days are included."""
        start = _midnight(first, zone) if first else EARLIEST
        return cls(start, _midnight(min(last, LATEST.date()) + DAY, zone) if last else LATEST, zone)

    @property
    def first_day(self) -> date | None:
        return self.start.astimezone(self.zone).date() if self.start > EARLIEST else None

    @property
    def last_day(self) -> date | None:
        return (self.end - timedelta.resolution).astimezone(self.zone).date() if self.end < LATEST else None

    @property
    def odd_hours(self) -> float | None:
        """The length of a single day on which the clocks change."""
        length = self.end - self.start
        return (
            length / timedelta(hours=1)
            if self.first_day and self.first_day == self.last_day and length != DAY
            else None
        )

    @property
    def splits_an_hour(self) -> bool:
        """Whether its days begin part of the way through a UTC hour, as India's do."""
        return any(
            edge.astimezone(self.zone).minute != edge.minute for edge in (self.start, self.end) if edge > EARLIEST
        )

    def holds(self, field: str) -> Q:
        return Q(**{f"{field}__gte": self.start, f"{field}__lt": self.end})


class Shortcut(NamedTuple):
    """A period that a page offers in one click."""

    name: str
    since: str
    until: str
    chosen: bool


def shortcuts(spans: Mapping[str, Sequence[str]], typed: Mapping[str, str]) -> list[Shortcut]:
    chosen = typed.get("since", ""), typed.get("until", "")
    return [Shortcut(name, since, until, (since, until) == chosen) for name, (since, until) in spans.items()]


def zone_of(tz: str) -> tzinfo:
    """UTC unless one is named. Raises Invalid."""
    try:
        return zone_named(re.sub(r"(?i)(?<=gmt) (?=\d)", "+", tz)) if tz.strip() else UTC
    except ValueError as error:
        raise Invalid(f"tz: {error}") from None


def days(since: str, until: str, zone: tzinfo, now: datetime) -> Period:
    """Whole days, both included. Either may be empty. Raises Invalid."""
    first, last = (_day(name, text, zone, now) for name, text in (("since", since), ("until", until)))
    if first and last and first > last:
        raise Invalid(f"since ({first}) is after until ({last}).")
    return Period.of_days(first, last, zone)


def times(since: str, until: str, zone: tzinfo, now: datetime) -> Period:
    """Each is a time or a whole day, and both are included. Either may be empty. Raises Invalid."""
    start = _time("since", since, zone, now).start
    end = _time("until", until, zone, now, after=start if since.strip() else None).end
    if since.strip() and until.strip() and start >= end:
        raise Invalid(f"since ({since.strip()}) is after until ({until.strip()}).")
    return Period(start, end, zone)


def _day(name: str, text: str, zone: tzinfo, now: datetime) -> date | None:
    if not (text := _tidy(text)):
        return None
    if text.lower() in DAYS_AGO:
        return now.astimezone(zone).date() - DAYS_AGO[text.lower()] * DAY
    if (weekday := day_named(text)) is not None:
        today = now.astimezone(zone).date()
        return today - (today.weekday() - weekday) % 7 * DAY
    for read in (date.fromisoformat, _DATE.validate_python):
        with suppress(ValueError):
            return read(text)
    raise Invalid(f"{name}: {text!r} is not a day. Write it like {now:%Y-%m-%d}, or as today or yesterday.")


def _time(name: str, text: str, zone: tzinfo, now: datetime, after: datetime | None = None) -> Period:
    """A time of day alone means the first one past `after`, or else the latest one."""
    if not (text := _tidy(text)):
        return Period()
    plain, zone = without_zone(text, zone, now)
    if TIME_OF_DAY.fullmatch(plain) and (clock := _clock(plain)):
        after = after or now - DAY
        near = (datetime.combine(after.astimezone(zone).date() + days * DAY, clock, zone) for days in range(3))
        plain = next(moment for moment in near if moment > after).isoformat()
    spelled = NAMED_DAY.sub(lambda word: str(_day(name, word[1], zone, now)), plain.lower())
    with suppress(ValueError):
        day = date.fromisoformat(spelled)
        return Period.of_days(day, day, zone)
    if back := AGO.fullmatch(spelled):
        moment = _bounded(now - timedelta(**{UNITS[back[2][0]]: int(back[1])}))
        return Period(moment, moment)
    with suppress(ValueError):
        iso = LOST_PLUS.sub(r"\1+\2", re.sub(r" *(UTC|Z)$", "Z", spelled.upper()))
        if found := now if iso == "NOW" else parse_datetime(iso):
            moment = _bounded(found.replace(tzinfo=found.tzinfo or zone))
            return Period(moment, moment + timedelta(milliseconds=1))  # The API prints times to the millisecond.
    raise Invalid(f"{name}: {text!r} is not a time. Write it like {now:%Y-%m-%d %H:%M}, yesterday 18:00 or 12h.")


def _clock(text: str) -> time | None:
    with suppress(ValueError):
        return parse_time(text)
    return None


def _tidy(text: str) -> str:
    return LOOSE_DATE.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", " ".join(text.split())[:LONGEST_TEXT])


def _midnight(day: date, zone: tzinfo) -> datetime:
    return _bounded(datetime.combine(day, time.min, zone))


def _bounded(moment: datetime) -> datetime:
    return min(max(moment, EARLIEST), LATEST).astimezone(UTC)
