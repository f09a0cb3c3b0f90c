"""Forecasts arrivals: yesterday's hours repeat if today has matched them, and otherwise the present rate lasts."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from math import sqrt

from fleet.rules.demand import HOUR, Demand

DAY = 24
SLOT = timedelta(minutes=5)  # the interval at which the trends are stored
SLOTS_AN_HOUR = HOUR // SLOT
LEAST_HOURS = 4
TOLERANCE = 0.15  # the share by which two days may differ, beyond what chance explains


def flow(demand: Demand) -> float:
    """The last hour's arrival rate, or the last 15 minutes' if the two differ by more than chance explains."""
    changed = abs(demand.rate_15m - demand.rate_1h) > 3 * sqrt(4 * demand.rate_1h)
    return demand.rate_15m if changed else demand.rate_1h


def past_hours(rates: Mapping[int, float], slot: int) -> Iterator[float]:
    """The arrivals in each hour before the latest one, newest first, up to the first gap in the data.

    `rates` holds the hourly rate that was noted in each slot.
    """
    for then in range(slot - SLOTS_AN_HOUR, slot - 2 * DAY * SLOTS_AN_HOUR, -SLOTS_AN_HOUR):
        for near in (then, then - 1, then + 1, then - 2, then + 2):
            if near in rates:
                yield rates[near]
                break
        else:
            return


def as_yesterday(hours: Sequence[float]) -> tuple[float, ...]:
    """Forecasts the next 24 hours' arrivals from the last 48, given newest first. Empty unless demand repeats daily."""
    pairs = list(zip(hours[:DAY], hours[DAY:], strict=False))
    if len(pairs) < LEAST_HOURS:
        return ()
    # Compare the whole day, and also the last two hours alone, so that a break from the pattern shows soon.
    for compared in (pairs, pairs[:2]):
        today = sum(now for now, _ in compared)
        if sum(abs(now - then) for now, then in compared) > TOLERANCE * today + 3 * sqrt(2 * today):
            return ()
    return tuple(reversed(hours[:DAY]))
