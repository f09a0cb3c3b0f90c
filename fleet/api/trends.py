"""The series behind the dashboard's charts."""

from datetime import datetime, timedelta
from typing import Literal

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel

from fleet import clock
from fleet.sync import trends

# name: (how far back, one point per)
SPANS = {
    "day": (timedelta(days=1), timedelta(minutes=15)),
    "week": (timedelta(days=7), timedelta(hours=1)),
    "month": (timedelta(days=30), timedelta(hours=6)),
}

router = Router(tags=["control"])


class Point(BaseModel):
    at: datetime
    value: float | None


@router.get("/trends", response=dict[str, list[Point]])
def series(request: HttpRequest, span: Literal["day", "week", "month"] = "day") -> dict[str, list[Point]]:
    """Averages: `arriving`, `done`, `live`, `booting` and `wanted` in proofs per hour, and `dph`. Null is a gap."""
    now, (length, step) = clock.now(), SPANS[span]
    found = trends.averages(now - length, now, step)
    return {name: [Point(at=at, value=value) for at, value in points] for name, points in found.items()}
