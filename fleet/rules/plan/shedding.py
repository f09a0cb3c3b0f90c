"""Brings the fleet back under the money limits by stops, which can be undone. A destroy is the last resort."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.rules.health import Health
from fleet.rules.lifecycle import RUNNING, Cause, Kind, Phase
from fleet.rules.limits import Commitment, disks_breach
from fleet.rules.state import SECOND_THOUGHTS, FleetState, InstanceState
from fleet.rules.steps import Step
from fleet.rules.words import per_thousand, span


def shedding(state: FleetState, health: Health, staying: Sequence[InstanceState]) -> Iterator[Step]:
    """The steps that bring the fleet within its limits. `staying` leaves out the instances being destroyed anyway."""
    for instance in staying:
        if instance.overpriced and instance.phase in RUNNING:
            reason = f"Vast.ai shows it at ${instance.dph:,.2f}/h, far above the ${instance.agreed_dph:.2f}/h agreed."
            yield Step(Kind.STOP, Cause.LIMIT, reason, instance)
    if not (Commitment.of(state, staying).breach(state) or disks_breach(state, staying)):
        return

    def expendability(instance: InstanceState) -> tuple[bool, bool, bool, bool, bool, float]:
        useless = instance.key in health.faults or instance.overpriced
        unproven, parked = not instance.life.live_at, instance.phase not in RUNNING
        return not instance.pinned, not instance.protected, useless, unproven, parked, state.running_cost(instance)

    # An unconfirmed instance has no id to act on, but it counts against the limits.
    fixed = [instance for instance in staying if not instance.id]
    kept = sorted((instance for instance in staying if instance.id), key=expendability)
    while kept and (breach := disks_breach(state, fixed + kept)):
        yield from _make_room(kept.pop(), breach, state)
    running = [instance for instance in kept if instance.phase in RUNNING and not instance.overpriced]
    while running and (breach := _paying(state, fixed + running, fixed + kept).breach(state)):
        yield _stop(running.pop(), breach, state)


def _paying(state: FleetState, running: list[InstanceState], kept: list[InstanceState]) -> Commitment:
    """What is left to pay once all but `running` have stopped."""
    paying = Commitment.of(state, running)
    return replace(paying, dph=paying.dph + sum(instance.disk_dph for instance in kept if instance not in running))


def _make_room(instance: InstanceState, breach: str, state: FleetState) -> Iterator[Step]:
    lasted = state.now - (state.overfull_since or state.now)
    if instance.phase in RUNNING:
        yield _stop(instance, breach, state)
    elif instance.phase == Phase.STOPPED and lasted >= SECOND_THOUGHTS:
        reason = f"Even stopped, {breach}. That has lasted {span(lasted)}, and this one is the least loss."
        yield Step(Kind.DESTROY, Cause.LIMIT, reason, instance)


def _stop(instance: InstanceState, breach: str, state: FleetState) -> Step:
    proven = f"it is the worst value, at a running cost of {per_thousand(state.running_cost(instance))}"
    why = proven if instance.life.live_at else "it has yet to work"
    return Step(Kind.STOP, Cause.LIMIT, f"{breach}, and {why}. Stopping keeps its disk.", instance)
