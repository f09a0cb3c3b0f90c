"""Time zones, by the names that people type."""

import difflib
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
    hint = f"did you mean {cities[close[0]]}?" if close else "name one like Europe/Berlin or America/New_York"
    raise ValueError(f"{typed[:LONGEST_NAME]!r} is not a time zone; {hint}")


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}
