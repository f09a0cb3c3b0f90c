"""A drain is judged again on every pass, and called off when its reason has gone."""

from collections.abc import Iterator
from dataclasses import replace

from fleet.rules import profit
from fleet.rules.health import assess
from fleet.rules.lifecycle import REBOOTED, STATUS_GRACE, Cause, Phase, Signal, after
from fleet.rules.plan import ahead
from fleet.rules.plan.planner import plan
from fleet.rules.plan.shedding import shedding
from fleet.rules.state import FleetState, InstanceState, Stance

UNWANTED = (Cause.IDLE, Cause.SURPLUS)


def recalls(state: FleetState) -> Iterator[tuple[InstanceState, str]]:
    """The draining instances that should stay after all, each with the reason."""
    draining = [i for i in state.instances if i.phase == Phase.DRAINING or _stop_refused(i, state)]
    if state.halt or not draining:
        return
    back = {i: replace(i, life=after(i.life, Signal.DRAIN_CALLED_OFF, state.now)) for i in draining}
    # Judge the limits as if every drain were called off, except those that an operator or the model asked for.
    stayed = replace(state, instances=tuple(i if _asked(i) else back.get(i, i) for i in state.instances))
    health = assess(stayed)
    staying = [instance for instance in stayed.instances if not instance.life.doomed]
    over_limit = {step.instance for step in shedding(stayed, health, staying)}
    unwanted = []
    for instance in draining:
        if _asked(instance) or back[instance] in over_limit:
            continue
        if why := _reason_gone(instance, state, failing=instance.key in health.faults):
            yield instance, why
        elif instance.life.cause in UNWANTED:
            unwanted.append(instance)
    yield from _wanted_again(unwanted, state)


def _stop_refused(instance: InstanceState, state: FleetState) -> bool:
    running = (instance.status, instance.intended) == ("running", "running") and not state.listing_error
    return instance.phase == Phase.STOPPING and running and state.now - instance.life.since >= STATUS_GRACE


def _asked(instance: InstanceState) -> bool:
    return instance.life.cause in (Cause.ORDERED, Cause.ASKED, None)


def _reason_gone(instance: InstanceState, state: FleetState, *, failing: bool) -> str:
    match instance.life.cause:
        case Cause.HALT:
            return "the halt has ended"
        case Cause.LIMIT:
            return "the limits now leave room for it"
        case Cause.BLOCKED if state.stance(instance.config.machine_id) != Stance.BLOCKED:
            return "its machine is no longer blocked"
        case Cause.ROLLOUT if not state.policy.image or state.policy.build == instance.build:
            return "it is no longer being replaced"
        case Cause.STORAGE if not instance.restraint:
            return "its node can no longer harm the cluster"
        case Cause.LOSS if not (state.blind or profit.loses(instance, state)) and profit.pays_for(instance, state):
            return "the market pays its cost again"
        # A worker that a reboot did not mend only looks well, since it gets no work to fail at while it drains.
        case Cause.FAULT if not (failing or state.blind) and instance.life.remedies < REBOOTED:
            return "its fault has gone"
    return ""


def _wanted_again(unwanted: list[InstanceState], state: FleetState) -> Iterator[tuple[InstanceState, str]]:
    """The draining workers that the plan needs again. Keeping one is better than starting or renting another."""
    if not unwanted:
        return
    now_planned = plan(state)
    short = now_planned.want.grow_below - now_planned.live_rate - now_planned.coming_rate
    missing = ahead.minimum(state) - sum(instance.life.running for instance in state.instances)
    for instance in sorted(unwanted, key=state.running_cost):
        if short > 0 or missing > 0:
            short, missing = short - state.rate(instance.config), missing - 1
            yield instance, "the plan wants it again"
