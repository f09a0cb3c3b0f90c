"""When a worker that is leaving may go."""

from datetime import timedelta

from fleet.rules.lifecycle import Cause, Phase
from fleet.rules.state import FleetState, InstanceState

DEADLINE = timedelta(minutes=20)
OVER_LIMIT_DEADLINE = timedelta(minutes=5)
# Extra time for the last worker when we turn the market off: ten jobs in hand and eight queued can outlast DEADLINE.
LAST_JOBS_GRACE = timedelta(minutes=10)
# A node looks at its cordon flag every 30 seconds, and may claim a task until then.
CORDON_POLL = timedelta(seconds=45)


def deadline(cause: Cause) -> timedelta:
    return OVER_LIMIT_DEADLINE if cause in (Cause.LIMIT, Cause.HALT) else DEADLINE


def waits_for(instance: InstanceState, state: FleetState, *, can_cordon: bool) -> str:
    """What the draining instance still waits for, or "" once it is drained.

    Background tasks (named `bg:`) are not waited for, because one of them never ends.
    """
    if instance.protected:
        return "its deadline-bound work"
    if instance.life.drain_until and state.now >= instance.life.drain_until + _grace(instance, state):
        return ""
    if state.halt and instance.life.drain_until and state.now - instance.life.since >= OVER_LIMIT_DEADLINE:
        return ""  # A halt cuts short the longer deadline of a drain that an operator began earlier.
    if state.blind:
        return "word from Curio" if instance.life.live_at else ""
    if not instance.is_heard(state.now) or (instance.life.drain_until and instance.curio_running is False):
        return ""
    if finishes_market(instance, state):
        return "the market's last jobs"
    if instance.owned:
        return "its proofs"
    if can_cordon and (not instance.cordoned_at or state.read_at - instance.cordoned_at < CORDON_POLL):
        return "the cordon to take hold"
    return ""


def _grace(instance: InstanceState, state: FleetState) -> timedelta:
    unhurried = instance.life.cause not in (Cause.LIMIT, Cause.HALT)
    return LAST_JOBS_GRACE if instance.finishing and state.policy.switch_market and unhurried else timedelta()


def finishes_market(instance: InstanceState, state: FleetState) -> bool:
    """Whether this is the last worker, and must stay uncordoned until the market jobs that we won are submitted.

    Each job that misses its deadline costs a slot on the market.
    """
    if not state.demand.unsubmitted or instance.restraint or instance.life.cause == Cause.FAULT:
        return False
    others = (i for i in state.instances if i.key != instance.key and i.phase == Phase.DRAINING)
    return is_last(instance, state) and not any(other.finishing and other.is_heard(state.now) for other in others)


def is_last(instance: InstanceState, state: FleetState) -> bool:
    """Whether this instance is the last worker that could do market work."""
    others = (i for i in state.instances if i.key != instance.key and not i.restraint)
    return not state.other_sellers and not any(other.is_live(state.now) for other in others)
