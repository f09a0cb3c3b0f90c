"""Times as people type them: ISO 8601, `2h`, `tomorrow 9:00`, `monday 9am`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo

from fleet.operator.input_checks import LAST_MOMENT, Invalid
from fleet.rules.weekly import day_named
from fleet.rules.zones import without_zone

LONGEST_TIME = 60  # characters
TIME_OF_DAY = re.compile(r"(at )?(\d\d?(:\d\d){1,2} ?([ap]m)?|\d\d? ?[ap]m|noon|midnight)( ?[a-z+-][a-z\d:+/_-]*)?")
WEEKDAY = re.compile(r"(?:(next|this|on) )?([a-z]+)\.?,?(?: (.+))?")
TIME_FIRST = re.compile(r"(?:at )?(\d[\d:]* ?(?:[ap]m)?|noon|midnight),? ((?:next |this |on )?[a-z]+)")
DURATION = re.compile(r"(in |for |\+)?((?:\d+(?:\.\d+)? ?(?:[smhdw]|(?:sec|min|hour|hr|day|week)[a-z]*) ?)+)")
SHORT_DATE = re.compile(r"(?<![\d./:-])(\d\d?)[./-](\d\d?)[./-]\d{2,4}\b")
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def moment(text: str, now: datetime, zone: tzinfo = UTC, after: datetime | None = None) -> datetime | None:
    """A time to come, as `read` finds it. Raises Invalid."""
    if (found := read(text, now, zone, after)) and found <= now:
        raise Invalid(f"{text.strip()!r} has passed. It is now {now.astimezone(zone):%d %b %Y %H:%M %Z}.")
    return found


def read(text: str, now: datetime, zone: tzinfo = UTC, after: datetime | None = None) -> datetime | None:
    """It is read in `zone` unless it names another, and returned in UTC. Raises Invalid.

    A weekday or a time of day means the next one. These, and `for 2h`, count from `after` if that is given.
    """
    if not (text := text.strip()):
        return None
    found, plain = None, " ".join(text[: LONGEST_TIME + 1].strip("'\"‘’“”").split())
    if (day := SHORT_DATE.search(plain)) and int(day[1]) != int(day[2]) and max(int(day[1]), int(day[2])) <= 12:
        raise Invalid(f"{day[0]!r} could be either of two days. Name the month, or write it like 2030-01-31.")
    plain, zone = without_zone(plain, zone, now)
    if len(text) <= LONGEST_TIME and not plain.replace(".", "").isdecimal():  # A bare number has no unit.
        with suppress(ValueError, OverflowError):
            found = (local := _parsed(plain, now, zone, max(now, after or now))) and local.astimezone(UTC)
    if not found or found >= LAST_MOMENT:
        raise Invalid(f"{text[:LONGEST_TIME]!r} is not a time. Write it like 2h, tomorrow 9:00 or 2030-01-31T09:00Z.")
    return found


def _parsed(text: str, now: datetime, zone: tzinfo, after: datetime) -> datetime | None:
    with suppress(ValueError):
        found = datetime.fromisoformat(text.upper())
        return found.replace(tzinfo=found.tzinfo or zone)
    if (lower := text.lower()) == "now":
        return now
    if length := DURATION.fullmatch(lower):  # It is elapsed time, even when the clocks change meanwhile.
        parts = re.findall(r"([\d.]+) ?([a-z])", length[2])
        base = after if length[1] == "for " else now
        lengths = (timedelta(**{UNITS[unit]: float(count)}) for count, unit in parts)
        return base.astimezone(UTC) + sum(lengths, timedelta())
    if (turned := TIME_FIRST.fullmatch(lower)) and _is_a_day(turned[2].split()[-1]):
        lower = f"{turned[2]} {turned[1]}"
    if (named := WEEKDAY.fullmatch(lower)) and _is_a_day(named[2]):
        lower = re.sub(r" (?:at )?(\d\d?)$", r" \1:00", lower)  # A bare number after a day is its hour.
    # dateparser would skip today for its weekday, and at a month's end put a time of day in the wrong month.
    today = after.astimezone(zone).date()
    days, clock = [today + timedelta(step) for step in range(-1, 9)], lower
    if (named := WEEKDAY.fullmatch(lower)) and (weekday := day_named(named[2])) is not None:
        days = [day for day in days if day.weekday() == weekday and (day > today or named[1] != "next")]
        clock = named[3] or "0:00"
    if not TIME_OF_DAY.fullmatch(clock):
        return _guessed(lower, now, zone)
    return next((at for day in days if (at := _guessed(f"{day} {clock}", now, zone)) and at > after), None)


def _is_a_day(word: str) -> bool:
    return word in ("today", "tomorrow") or day_named(word) is not None


def _guessed(text: str, now: datetime, zone: tzinfo) -> datetime | None:
    import dateparser  # It takes a third of a second to load.

    base = now.astimezone(zone).replace(tzinfo=None)
    found = dateparser.parse(
        text, languages=["en"], settings={"RELATIVE_BASE": base, "PREFER_DATES_FROM": "future", "TIMEZONE": "UTC"}
    )
    return found and found.replace(tzinfo=found.tzinfo or zone)
