"""Decides when a scout goes to look at the proof market, and for how long. Only a live worker can see the market."""

from dataclasses import replace
from datetime import datetime, timedelta

from fleet.rules import profit
from fleet.rules.demand import HOUR
from fleet.rules.lifecycle import Phase
from fleet.rules.plan import parking
from fleet.rules.state import FleetState, InstanceState

PARKED_EVERY = timedelta(hours=1)
LOOK, LOOK_AT_PAYMENTS = timedelta(minutes=10), timedelta(minutes=20)
# Once this share of starts has found the GPU taken, keeping a worker up costs less than scouts and their delay.
OFTEN_TAKEN, PRIOR_STARTS = 0.1, 2
LOOKOUT_FROM, LOOKOUT_UNTIL = 0.65, 2.0  # times the usual lull


def is_due(state: FleetState, *, parked: bool) -> bool:
    if not state.demand.market_unseen or not state.policy.scout_hours:
        return False
    # A scout that finds its GPU taken has seen nothing, so another goes in its place.
    if any(instance.life.scout and instance.life.gpu_taken for instance in state.instances):
        return True
    every, lull = HOUR * state.policy.scout_hours, _lull(state)
    if parked and (lull is None or lull >= LOOKOUT_FROM):
        every = min(every, PARKED_EVERY)
    return not state.market_seen_at or state.now - state.market_seen_at >= every


def next_at(state: FleetState) -> datetime | None:
    """When the next scout will be due, if nothing changes."""
    parked = any(i.phase == Phase.STOPPED and not i.pinned and parking.may_start(i, state) for i in state.instances)
    seen, sales = state.market_seen_at or state.now, state.sales
    lookout = sales.flowed_at + LOOKOUT_FROM * sales.lull_hours * HOUR if sales.flowed_at else state.now
    moments = sorted(
        max(state.now, at) for at in (state.now, seen + PARKED_EVERY, lookout, seen + HOUR * state.policy.scout_hours)
    )
    return next((at for at in moments if is_due(replace(state, now=at), parked=parked)), None)


def has_looked(state: FleetState) -> bool:
    """Whether every running instance is a scout that was started from parking and has looked for long enough.

    Such a scout has no boot to repay, so a short look is enough.
    """
    running = [instance.life for instance in state.instances if instance.life.running]
    return bool(running) and all(
        life.scout and life.live_at != life.since and LOOK <= state.now - life.since < HOUR for life in running
    )


def awaits_price(instance: InstanceState, state: FleetState) -> bool:
    """Whether the instance is a scout that must stay a while, since only its payments can show the market's price."""
    public = state.sales.price and state.sales.price.public
    young = instance.phase != Phase.WORKING or state.now - instance.life.since < LOOK_AT_PAYMENTS
    return instance.life.scout and young and not public


def keeps_lookout(state: FleetState) -> bool:
    """Whether one worker stays up through the part of a lull in which work usually returns."""
    running, lull = [i for i in state.instances if i.life.running], _lull(state)
    if lull is None or not running or not profit.pays_for(min(running, key=state.running_cost), state):
        return False
    # Our only instance stays up from the start of the lull, since losing its GPU would mean a new boot.
    return lull >= LOOKOUT_FROM or len(state.instances) == 1


def _lull(state: FleetState) -> float | None:
    """How long the lull in work has lasted, as a multiple of the usual lull. None unless a lookout would pay."""
    sales = state.sales
    if not (sales.price and sales.flowed_at) or state.starts_missed <= OFTEN_TAKEN * (state.starts + PRIOR_STARTS):
        return None
    lull = (state.now - sales.flowed_at) / (HOUR * sales.lull_hours)
    return lull if lull <= LOOKOUT_UNTIL and not sales.under_cost else None
