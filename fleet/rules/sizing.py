"""How much capacity demand calls for."""

from dataclasses import dataclass
from datetime import timedelta

from fleet.rules.demand import DemandState
from fleet.rules.state import FleetState

# Under `follow`, clear a backlog over about this long: a boot takes half of it.
CATCH_UP_HOURS = 3.0
# Rates wobble. Between these shares of the wanted capacity, the fleet is left alone.
GROW_BELOW, SHRINK_ABOVE = 0.98, 1.03
MARKET_FULL_FOR = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class Want:
    rate: float  # proofs per hour
    why: str
    grow: bool = False
    shrink: bool = False


def want(state: FleetState, live_rate: float) -> Want:
    demand, policy = state.demand, state.policy
    if demand.state == DemandState.UNKNOWN:
        return Want(0, "Curio cannot be read, so the fleet is held as it is")
    if demand.state == DemandState.IDLE:
        # A worker that is clearing a backlog is no waste, so keep what would finish it within a quarter of an hour.
        rate = min(policy.target_rate, demand.rate_1h + 4 * demand.waiting)
        if demand.running:
            rate = max(rate, 1)
        why = f"Demand has been idle for {policy.idle_minutes} minutes" if demand.idle_long else "Demand is idle"
        return Want(rate, why, shrink=demand.idle_long)

    stalled = demand.state == DemandState.STALLED
    if not demand.sustained:
        rate, why = min(policy.target_rate, demand.waiting), f"{demand.waiting} proofs wait"
    elif policy.sizing == "target":
        rate, why = policy.target_rate, "Demand is steady"
    else:
        rate, why = _follow(state, live_rate)
    return Want(rate, why, grow=not (stalled and demand.attended), shrink=not stalled)


def _follow(state: FleetState, live_rate: float) -> tuple[float, str]:
    demand = state.demand
    rate = demand.rate_1h + demand.waiting / CATCH_UP_HOURS
    why = f"{demand.rate_1h:.0f} proofs/h arrive and {demand.waiting} wait"
    # Market work arrives only as fast as we prove it, so a full queue is the only sign of more.
    if state.market_full_since and state.now - state.market_full_since >= MARKET_FULL_FOR:
        rate, why = max(rate, 1.1 * live_rate), "The market's queue stays full"
    return min(rate, state.policy.target_rate), why
