"""What will arrive in the coming hours: yesterday's hours again if today has matched them, else more of the same."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from math import sqrt

from fleet.rules.demand import HOUR, Demand

DAY = 24
SLOT = timedelta(minutes=5)  # of the trends
SLOTS_AN_HOUR = HOUR // SLOT
LEAST_HOURS = 4
TOLERANCE = 0.15  # beyond what chance explains


def flow(demand: Demand) -> float:
    """The last hour's rate, unless the last quarter differs from it by more than chance."""
    changed = abs(demand.rate_15m - demand.rate_1h) > 3 * sqrt(4 * demand.rate_1h)
    return demand.rate_15m if changed else demand.rate_1h


def past_hours(rates: Mapping[int, float], slot: int) -> Iterator[float]:
    """From the hourly rate noted in each slot, the hours before the last, newest first, as far as there is no gap."""
    for then in range(slot - SLOTS_AN_HOUR, slot - 2 * DAY * SLOTS_AN_HOUR, -SLOTS_AN_HOUR):
        for near in (then, then - 1, then + 1, then - 2, then + 2):
            if near in rates:
                yield rates[near]
                break
        else:
            return


def as_yesterday(hours: Sequence[float]) -> tuple[float, ...]:
    """The next 24 hours' arrivals, from the last 48, newest first. Empty unless demand is repeating itself."""
    pairs = list(zip(hours[:DAY], hours[DAY:], strict=False))
    if len(pairs) < LEAST_HOURS:
        return ()
    # Over the whole day, and in the last two hours, so that a break from the pattern shows soon.
    for compared in (pairs, pairs[:2]):
        today = sum(now for now, _ in compared)
        if sum(abs(now - then) for now, then in compared) > TOLERANCE * today + 3 * sqrt(2 * today):
            return ()
    return tuple(reversed(hours[:DAY]))
