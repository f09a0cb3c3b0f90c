"""A destroy cannot be undone, so the reason for it must have held for 15 minutes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from fleet.rules.hindrances import at_our_end
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.plan.draft import Plan
from fleet.rules.state import SECOND_THOUGHTS, FleetState, InstanceState
from fleet.rules.steps import Step
from fleet.rules.words import span

# For these causes, the instance is stopped in the meantime. A destroy for any other cause is put off.
STOP_INSTEAD = (Cause.IDLE, Cause.SURPLUS, Cause.BLOCKED)


def reconsidered(made: Plan, state: FleetState, plan: Callable[[FleetState], Plan]) -> Iterator[Step]:
    """The plan's steps, except that a destroy whose reason is too recent becomes a stop or is put off."""
    destroys = any(step.kind == Kind.DESTROY for step in made.steps)
    earlier = [(at, plan(replace(state, policy=policy))) for at, policy in state.replaced_policies if destroys]

    def fresh(step: Step, instance: InstanceState) -> bool:
        if state.demand.clock_off and instance.life.live_at:
            return True  # With the clock wrong, we cannot tell how old any reason is.
        if instance.config.machine_id in state.newly_blocked and not step.fault:
            return True
        if step.cause not in (Cause.FAULT, Cause.LIMIT, Cause.BLOCKED) and at_our_end(instance, state):
            return True
        if step.cause == Cause.IDLE and instance.life.running and state.was_busy:
            return True
        then = (other.step_for(instance) for at, other in earlier if instance.created_at < at)
        return not all(same and same.kind == Kind.DESTROY for same in then)

    for step in made.steps:
        instance = step.instance
        # An instance that has failed its benchmark has been told so and will never work, so its destroy need not wait.
        if step.kind != Kind.DESTROY or not instance or instance.bench_passed is False or not fresh(step, instance):
            yield step
        elif step.cause in STOP_INSTEAD and instance.life.running:
            why = at_our_end(instance, state) or f"that has been so for under {span(SECOND_THOUGHTS)}"
            yield replace(step, kind=Kind.STOP, reason=f"{step.reason} It is stopped and not destroyed, since {why}.")
