"""Windows that open every week, in the operator's local time."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
GROUPS = {"daily": "mon-sun", "day": "mon-sun", "night": "mon-sun", "weekday": "mon-fri", "weekend": "sat-sun"}
DAY, WEEK = 24 * 60, 7 * 24 * 60  # in minutes
LONGEST_TEXT = 80
EXAMPLES = "Write it like Sat-Sun, Fri 18:00-Mon 06:00, weekdays 22:00-06:00 or daily 9-17."

_TIME = r"(?:\d\d?(?:[:.]\d\d)?(?: ?[ap]m)?|noon|midnight)"
_ONE_STRETCH = re.compile(rf"([a-z]+)(?: ({_TIME}))?-([a-z]+)(?: ({_TIME}))?")
_SOME_DAYS = re.compile(rf"([a-z -]*?) ?(?:({_TIME})-({_TIME}))?")
_HOURS_FIRST = re.compile(rf"({_TIME}-{_TIME}) ([a-z -]+)")


class Span(NamedTuple):
    start: datetime
    end: datetime


class Weekly(NamedTuple):
    text: str  # in a form that `parse` reads back
    slots: tuple[tuple[int, int], ...]  # each start and end, in minutes from Monday 00:00

    def next_span(self, now: datetime, zone: tzinfo) -> Span:
        """The occurrence that is open now, or else the next one."""
        today = now.astimezone(zone).date()
        return next(span for span in _spans(self, zone, today - timedelta(today.weekday())) if span.end > now)


@lru_cache(maxsize=256)
def _spans(weekly: Weekly, zone: tzinfo, monday: date) -> list[Span]:
    """The occurrences in this week and the weeks around it.

    When the clocks change, a time that they skip is moved later, and a time that they repeat means the first of the
    two.
    """

    def moment(minute: int) -> datetime:
        return (datetime.combine(monday, time(), zone) + timedelta(minutes=minute)).astimezone(UTC)

    weeks = range(-WEEK, 3 * WEEK, WEEK)
    spans = (Span(moment(week + start), moment(week + end)) for week in weeks for start, end in weekly.slots)
    return [span for span in spans if span.start < span.end]


@lru_cache(maxsize=128)
def parse(typed: str) -> Weekly:
    """Raises ValueError."""
    try:
        if len(typed) > LONGEST_TEXT:
            raise ValueError(f"The limit is {LONGEST_TEXT} characters.")
        return _read(_plain(typed))
    except ValueError as error:
        raise ValueError(f"{typed[:LONGEST_TEXT]!r} is not a weekly window. {error}") from None


def day_named(word: str) -> int | None:
    """The number of the day that `word` names, with Monday as 0. Tue, Tues and Tuesdays all work."""
    stem = word.lower().removesuffix("s")
    return next((number for number, name in enumerate(DAYS) if len(stem) > 1 and name.startswith(stem)), None)


def _plain(typed: str) -> str:
    """The text in lower case, with one kind of dash and no filler words."""
    text = re.sub(r"\b(every|each|on|from|at|and|all day)\b|[,&+/'\"‘’“”]|[.:](?!\d)", " ", typed.lower())
    text = re.sub(r"\s*(?:[-‐‑–—−]+|\b(?:to|until|till|through)\b)\s*", "-", text)
    text = re.sub(r"[a-z]+", lambda word: GROUPS.get(word[0].removesuffix("s"), word[0]), " ".join(text.split()))
    return f"{found[2]} {found[1]}" if (found := _HOURS_FIRST.fullmatch(text)) else text


def _read(text: str) -> Weekly:
    found = _ONE_STRETCH.fullmatch(text)
    if found and (found[2] or ":" in (found[4] or "")) and None not in (day_named(found[1]), day_named(found[3])):
        first, last, opens, closes = _day(found[1]), _day(found[3]), _minute(found[2] or "0"), _minute(found[4] or "24")
        start = first * DAY + opens
        if not (length := (last * DAY + closes - start) % WEEK):
            raise ValueError("It would never close.")
        return Weekly(f"{_name(first)} {_clock(opens)}-{_name(last)} {_clock(closes)}", ((start, start + length),))
    if not (text and (found := _SOME_DAYS.fullmatch(text))):
        raise ValueError(EXAMPLES)
    days = _days(found[1] or "mon-sun")
    opens, closes = _hours(found[2], found[3]) if found[2] else (0, DAY)
    runs = _runs(days)
    names = ",".join("-".join(dict.fromkeys((_name(first), _name(last)))) for first, last in runs) or "daily"
    if (opens, closes) != (0, DAY):
        slots = tuple((day * DAY + opens, day * DAY + closes + DAY * (closes < opens)) for day in sorted(days))
        return Weekly(f"{names} {_clock(opens)}-{_clock(closes)}", slots)
    if not runs:
        raise ValueError("It would never close. Add its hours, like daily 9-17.")
    return Weekly(names, tuple((first * DAY, (last + 1) * DAY) for first, last in runs))


def _days(text: str) -> set[int]:
    days = set()
    for part in text.split():
        first, _, last = part.partition("-")
        start, end = _day(first), _day(last if "-" in part else first)
        days |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
    return days


def _runs(days: set[int]) -> list[tuple[int, int]]:
    """The first and last day of each run of consecutive days. A run that goes past Sunday has a last day above 6."""
    firsts = sorted(day for day in days if (day - 1) % 7 not in days)
    return [(first, next(day for day in range(first, first + 7) if (day + 1) % 7 not in days)) for first in firsts]


def _hours(start: str, end: str) -> tuple[int, int]:
    opens, closes = _minute(start) % DAY, _minute(end) or DAY
    if end.endswith("pm") and start[-1].isdigit() and opens and opens + DAY // 2 < closes:  # "1-5pm" starts at 1pm.
        opens += DAY // 2
    if start.isdigit() and end.isdigit() and closes < opens <= DAY // 2:
        raise ValueError(f"Write {start}-{int(end) + 12} for the same day, or {start}:00-{end}:00 for the next.")
    if opens == closes:
        raise ValueError("It closes when it opens.")
    return opens, closes


def _day(word: str) -> int:
    if (day := day_named(word)) is None:
        raise ValueError(EXAMPLES)
    return day


def _minute(text: str) -> int:
    text = {"noon": "12", "midnight": "0"}.get(text, text)
    hour, minute = map(int, [*re.findall(r"\d+", text), 0][:2])
    if minute > 59 or 60 * hour + minute > DAY or (text.endswith("m") and not 1 <= hour <= 12):
        raise ValueError(f"There is no time {text}.")
    return 60 * (hour % 12 + 12 * text.endswith("pm") if text.endswith("m") else hour) + minute


def _name(day: int) -> str:
    return DAYS[day % 7][:3].capitalize()


def _clock(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"
