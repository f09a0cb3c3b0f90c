"""Line charts over time. Show one with {% include "fleet/chart.html" with chart=... %}."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from django.utils import timezone

from fleet.templatetags.figures import whole

SIZE = 1000  # of the drawing, which is stretched to fit; its labels are HTML, and keep their size
ROUND_TOPS = (1, 2, 3, 4, 6, 8, 10)


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    points: Sequence[tuple[datetime, float | None]]  # oldest first; None breaks the line
    tone: str = "brand"  # or busy, or muted
    dashed: bool = False


def line_chart(
    title: str, series: Sequence[Series], start: datetime, end: datetime, show: Callable[[float], str] = whole
) -> dict[str, Any]:
    """The scale starts at zero. `show` writes a value."""
    length = max(end - start, timedelta(minutes=1))
    values = [[value for _, value in each.points if value is not None] for each in series]
    top = _round_up(max((max(own) for own in values if own), default=0))
    form = "%H:%M" if length < timedelta(days=1) else "%a %H:%M" if length < timedelta(days=3) else "%d %b"
    return {
        "title": title,
        "lines": [
            {"series": each, "path": _path(each, start, length, top), "last": show(own[-1]), "peak": show(max(own))}
            for each, own in zip(series, values, strict=True)
            if own
        ],
        "levels": [show(top), show(top / 2), show(0)],
        "times": [timezone.localtime(start + length * part).strftime(form) for part in (0, 0.5, 1)],
    }


def _round_up(peak: float) -> float:
    if peak <= 0:
        return 2
    power = 10.0 ** math.floor(math.log10(peak))
    return next((step * power for step in ROUND_TOPS if step * power >= peak), peak)


def _path(series: Series, start: datetime, length: timedelta, top: float) -> str:
    places = [
        None if value is None else f"{SIZE * ((at - start) / length):.0f} {SIZE * (1 - max(0, value) / top):.0f}"
        for at, value in series.points
    ]
    # "h0" makes a lone point show as a dot.
    return "".join(f"M{'L'.join(map(str, run))}h0" for known, run in groupby(places, bool) if known)
