"""Keeps a month of demand, capacity and rent, and reads it back as averages."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Avg, F

from fleet.models.trends import Trend, slot_of, start_of
from fleet.rules.limits import Commitment
from fleet.rules.plan.draft import Plan
from fleet.rules.plan.outlook import SLOT, past_hours
from fleet.rules.state import FleetState

KEPT = timedelta(days=31)
# A chart's line breaks where the monitor was silent for longer than this.
LONGEST_BRIDGED = timedelta(hours=1)
FIGURES = ("arriving", "done", "live", "booting", "wanted", "dph")

Points = list[tuple[datetime, float | None]]


def record(state: FleetState, plan: Plan) -> None:
    row = Trend(slot=slot_of(state.now), dph=Commitment.of(state).dph)
    if not state.blind:
        row.arriving, row.done = state.demand.rate_1h, state.demand.done_1h
        row.live, row.booting, row.wanted = plan.live_rate, plan.coming_rate, plan.want.rate
    row.save()
    Trend.objects.filter(slot__lt=slot_of(state.now - KEPT)).delete()


def hourly_arrivals(now: datetime) -> Iterator[float]:
    rows = Trend.objects.filter(slot__gte=slot_of(now - timedelta(days=2))).values_list("slot", "arriving")
    return past_hours({slot: rate for slot, rate in rows if rate is not None}, slot_of(now))


def averages(start: datetime, end: datetime, step: timedelta) -> dict[str, Points]:
    """The points of each figure, each the average over one `step`."""
    slots = step // SLOT
    rows = Trend.objects.filter(slot__range=(slot_of(start), slot_of(end))).annotate(part=F("slot") / slots)
    found: dict[str, Points] = {name: [] for name in FIGURES}
    before = end
    for part, *values in rows.values_list("part").annotate(*(Avg(name) for name in FIGURES)).order_by("part"):
        at = max(start, start_of(part * slots))
        for points, value in zip(found.values(), values, strict=True):
            if at - before > max(step, LONGEST_BRIDGED):
                points.append((at, None))
            points.append((at, value))
        before = at
    return found
