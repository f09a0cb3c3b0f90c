"""Sizes the fleet for a scheduled change that begins within one boot. The present mode and limits still apply.

Demand is assumed to stay as it is. With no schedule, each function here answers by the present policy alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from fleet.rules.lifecycle import RUNNING, Phase
from fleet.rules.limits import Commitment
from fleet.rules.plan import parking, sizing
from fleet.rules.plan.want import Want
from fleet.rules.state import Coming, FleetState, InstanceState

# A slow boot takes two hours, and the next cycle is up to a few minutes away.
BOOT_LEAD = timedelta(hours=2, minutes=15)
QUICKEST_BOOT = timedelta(minutes=45)
RATE_SETTINGS = frozenset(("target_rate", "sizing"))


def minimum(state: FleetState) -> int:
    """How many instances must run, whatever the demand."""
    coming = _higher_minimum(state)
    return (coming.policy if coming else state.policy).min_instances


def why_minimum(state: FleetState) -> str:
    coming = _higher_minimum(state)
    return f"min_instances is {minimum(state)}" + (f" {coming}" if coming else "")


def want(state: FleetState, live_rate: float) -> Want:
    """The largest capacity that the present policy, or a policy that is about to begin, calls for."""
    wanted = sizing.want(state, live_rate)
    for coming in _opening(state, RATE_SETTINGS):
        then = sizing.want(replace(state, policy=coming.policy), live_rate)
        if then.rate > wanted.rate:
            why = f"{then.why}, and target_rate is {coming.policy.target_rate:g} {coming}"
            wanted = replace(then, why=why, grow_below=max(then.grow_below, wanted.grow_below))
    return wanted


def own_need(state: FleetState) -> float:
    """The capacity that is wanted at any price, now or by a change that is about to begin."""
    later = (replace(state, policy=coming.policy) for coming in _opening(state, RATE_SETTINGS))
    return max(map(sizing.own_need, (state, *later)))


def is_early(count: int, rate: float, state: FleetState, live_rate: float) -> bool:
    """Whether a fleet of this size is enough for now, so that another instance would serve only a coming change."""
    if minimum(state) == state.policy.min_instances and not any(_opening(state, RATE_SETTINGS)):
        return False
    wanted = sizing.want(state, live_rate)
    return count >= state.policy.min_instances and not (wanted.grow_below and rate < wanted.rate)


def strain(paying: Commitment, state: FleetState, lead: timedelta) -> str | None:
    """Describes a limit that begins within `lead` and that this commitment would exceed, or returns None."""
    for coming in state.coming:
        if coming.at - state.now <= lead and (why := paying.strain(replace(state, policy=coming.policy))):
            return f"{why} {coming}"
    return None


def wants_parked(instance: InstanceState, state: FleetState, live_rate: float) -> bool:
    """Whether a scheduled change will need this parked instance soon enough to justify paying for its disk.

    Cheaper instances are counted first, so this one is needed only if they are not enough.
    """
    if not (state.coming and parking.may_start(instance, state)):
        return False
    place = (state.running_cost(instance), instance.key)
    cheaper = [i for i in state.instances if _usable(i, state) and (state.running_cost(i), i.key) < place]
    rate, wanted = state.other_rate + state.rate_of(cheaper), sizing.want(state, live_rate)
    for coming in state.coming:
        if coming.at - state.now <= BOOT_LEAD + parking.worth(instance, state):
            then = sizing.want(replace(state, policy=coming.policy), live_rate)
            if max(len(cheaper), state.policy.min_instances) < coming.policy.min_instances:
                return True
            if max(rate, wanted.grow_below) < then.grow_below:
                return True
    return False


def _usable(instance: InstanceState, state: FleetState) -> bool:
    parked = instance.phase == Phase.STOPPED and not instance.pinned and parking.may_start(instance, state)
    return parked or instance.phase in RUNNING


def _opening(state: FleetState, settings: frozenset[str]) -> Iterator[Coming]:
    """The changes to these settings that begin within BOOT_LEAD.

    The end of a change does not count. If it did, a value that was lowered for two hours would have no effect.
    """
    for coming in state.coming:
        if coming.at - state.now <= BOOT_LEAD and coming.begun & settings and not coming.policy.standstill:
            yield coming


def _higher_minimum(state: FleetState) -> Coming | None:
    opening = _opening(state, frozenset(["min_instances"])) if state.coming else ()
    higher = (coming for coming in opening if coming.policy.min_instances > state.policy.min_instances)
    return max(higher, key=lambda coming: coming.policy.min_instances, default=None)
