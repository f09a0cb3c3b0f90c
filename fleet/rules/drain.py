"""When a worker that is leaving may go."""

from datetime import timedelta

from fleet.rules.lifecycle import Cause
from fleet.rules.state import FleetState, InstanceState

DEADLINE = timedelta(minutes=20)
OVER_LIMIT_DEADLINE = timedelta(minutes=5)
# A node looks at its cordon flag every 30 seconds, and may claim a task until then.
CORDON_POLL = timedelta(seconds=45)


def deadline(cause: Cause) -> timedelta:
    return OVER_LIMIT_DEADLINE if cause in (Cause.LIMIT, Cause.HALT) else DEADLINE


def waits_for(instance: InstanceState, state: FleetState, *, can_cordon: bool, open_asks: int = 0) -> str:
    """What keeps it; empty once it is drained. Tasks named bg: are not waited for, as one of them never yields."""
    if instance.protected:
        return "its deadline-bound work"
    if instance.life.drain_until and state.now >= instance.life.drain_until:
        return ""
    if state.halt and instance.life.drain_until and state.now - instance.life.since >= OVER_LIMIT_DEADLINE:
        return ""  # A drain that an operator began before the halt has a longer deadline of its own.
    if state.blind:
        return "word from Curio" if instance.life.live_at else ""
    if not instance.is_heard(state.now) or (instance.life.drain_until and instance.curio_running is False):
        return ""
    if instance.owned:
        return "its proofs"
    if can_cordon and (not instance.cordoned_at or state.read_at - instance.cordoned_at < CORDON_POLL):
        return "the cordon to take hold"
    # With the last worker gone, finished proofs would never be submitted, and jobs won would miss their deadline.
    return "the market's last jobs" if is_last(state) and (state.demand.unsubmitted or open_asks) else ""


def is_last(state: FleetState) -> bool:
    return not state.other_rate and not any(instance.is_live(state.now) for instance in state.instances)
