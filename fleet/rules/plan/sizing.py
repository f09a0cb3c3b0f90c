"""How much capacity demand calls for."""

from dataclasses import replace

from fleet.rules.demand import DemandState
from fleet.rules.plan import selling
from fleet.rules.plan.outlook import flow
from fleet.rules.plan.want import Want
from fleet.rules.state import FleetState

# Rates wobble. Between these shares of the wanted capacity, the fleet is left alone.
GROW_BELOW, SHRINK_ABOVE = 0.98, 1.03
# `follow` looks this far ahead: long enough for a boot, and for the new worker to catch up.
HORIZON_HOURS = 4
# These are shares of max_wait_minutes. The fleet grows enough to bring the wait back to USUAL_WAIT, and shrinks only if
# the wait would stay under SPARE_WAIT.
USUAL_WAIT, SPARE_WAIT = 0.65, 0.25
# With no backlog to even out the flow, the capacity must be this multiple of the arrivals.
HEADROOM = 1.15
# Parked instances work within minutes, so start enough of them to clear a backlog in a third of an hour.
RESTART_PACE = 3


def want(state: FleetState, live_rate: float) -> Want:
    demand, policy, sales = state.demand, state.policy, state.sales
    if state.blind:
        return Want(0, "Curio cannot be read, so the fleet is held as it is")
    if sales.under_cost and demand.state == DemandState.IDLE:
        return replace(_for_flow(state), why=sales.verdict)
    if not demand.market or demand.state == DemandState.STALLED:
        return _for_flow(state)
    # Even with sizing=target, a seller keeps no machine that the market has shown to be surplus.
    shown = sales.paid_share < 1 or (sales.price and sales.sure)
    scouting = demand.state == DemandState.IDLE and any(instance.life.scout for instance in state.instances)
    if policy.sizing == "target" and not (shown or scouting):
        return _for_flow(state)
    market, own = selling.want(state, live_rate), own_need(state)
    shrink_to = None if market.shrink_to is None else max(market.shrink_to, own)
    grow_below = max(market.grow_below, GROW_BELOW * own * demand.sustained)
    return replace(market, rate=max(market.rate, own), grow_below=grow_below, shrink_to=shrink_to)


def own_need(state: FleetState) -> float:
    """The capacity that is wanted whatever the market pays.

    If market work is not demand, all wanted capacity is of this kind, so the result is infinite. It is 0, though, if
    the market pays under our cost and no own sectors need work.
    """
    demand, policy = state.demand, state.policy
    if not demand.market:
        return float("inf") if demand.own_rate or demand.own_waiting or not state.sales.under_cost else 0
    if policy.sizing == "target" and demand.own_rate > policy.idle_rate:
        return policy.target_rate
    return min(policy.target_rate, demand.own_rate + demand.own_waiting)


def _for_flow(state: FleetState) -> Want:
    demand, policy = state.demand, state.policy
    if demand.state == DemandState.IDLE:
        # A worker that clears a backlog is not wasted, so keep enough capacity to clear it in a quarter of an hour.
        rate = max(min(policy.target_rate, demand.rate_1h + 4 * demand.waiting), bool(demand.running))
        if demand.idle_long:
            return Want(rate, f"Demand has been idle for {policy.idle_minutes} minutes", shrink_to=rate)
        return Want(rate, "Demand is idle")

    if not demand.sustained:
        wanted = _hold(min(policy.target_rate, demand.waiting), f"{demand.waiting} proofs wait")
    elif policy.sizing == "target":
        wanted = _hold(policy.target_rate, "Work arrives steadily")
    else:
        wanted = _follow(state)
    if demand.state == DemandState.STALLED:
        if demand.attended:
            return Want(wanted.rate, wanted.why)
        restart_to = min(policy.target_rate, RESTART_PACE * demand.waiting)
        return Want(
            wanted.rate, wanted.why, max(wanted.grow_below, min(1, wanted.rate)), None, wanted.loose, restart_to
        )
    return wanted


def _hold(rate: float, why: str) -> Want:
    return Want(rate, why, GROW_BELOW * rate, SHRINK_ABOVE * rate)


def _follow(state: FleetState) -> Want:
    """Enough capacity that the wait stays within its limit over the next few hours. A backlog keeps workers busy."""
    demand, policy, arriving = state.demand, state.policy, flow(state.demand)
    # Market jobs are due in 45 minutes, so they are never left to wait on purpose.
    limit_hours = 0 if demand.market else policy.max_wait_minutes / 60

    coming = sum(state.outlook[:HORIZON_HOURS]) / HORIZON_HOURS if state.outlook else arriving

    def to_wait(share: float) -> float:
        return coming + (demand.waiting - coming * limit_hours * share) / HORIZON_HOURS

    least, usual = max(to_wait(1), 1), max(to_wait(USUAL_WAIT), 1)
    spare = max(to_wait(SPARE_WAIT), HEADROOM * least)
    aim = f"within {policy.max_wait_minutes} minutes" if limit_hours else "at once"
    ahead = f" ({coming:.0f} in the next hours, going by yesterday)" if state.outlook else ""
    why = f"{arriving:.0f} proofs/h arrive{ahead} and {demand.waiting} wait, to be done {aim}"
    most = policy.target_rate
    return Want(
        min(usual, most), why, min(least, GROW_BELOW * most), min(spare, SHRINK_ABOVE * most), bool(limit_hours)
    )
