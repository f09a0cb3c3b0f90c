"""Time zones, by the names that people type."""

import difflib
import re
from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

LONGEST_NAME = 60


def zone_named(typed: str) -> ZoneInfo:
    """Case does not matter, and a space counts as an underscore. Raises ValueError."""
    wanted = typed.strip()[:LONGEST_NAME].lower().replace(" ", "_")
    if wanted == "utc":  # The default, which need not wait for the list of zones to be read.
        return ZoneInfo("UTC")
    if wanted in _names():
        return ZoneInfo(_names()[wanted])
    cities = {key.rpartition("/")[2]: name for key, name in _names().items() if not key.startswith("etc/")}
    close = difflib.get_close_matches(wanted.rpartition("/")[2], cities, n=1, cutoff=0.75)
    close = [] if re.search(r"\d", wanted) else close  # UTC+2 is not a slip for UTC.
    hint = f"did you mean {cities[close[0]]}?" if close else "name one like Europe/Berlin or America/New_York"
    raise ValueError(f"{typed[:LONGEST_NAME]!r} is not a time zone; {hint}")


def without_zone(text: str, usual: tzinfo, now: datetime) -> tuple[str, tzinfo]:
    """Takes a zone's name off the end of a typed time, and returns the zone to read the rest in.

    Abbreviations such as IST and CST stand for several zones, so the usual zone's own abbreviations mean that zone.
    """
    rest, _, last = text.rpartition(" ")
    if rest and "/" in last and last.lower() in _names():
        return rest, zone_named(last)
    own = {datetime(now.year, month, 1, tzinfo=usual).tzname() for month in (1, 7)} - {"UTC", "GMT"}
    return (rest, usual) if rest and last.upper() in own else (text, usual)


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}
