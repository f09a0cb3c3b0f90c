"""When our database cannot be written, no intent can be stored. Nothing is then rented or destroyed.

A stop can be undone, so a halt or a limit may still ask for one, and the operator is told directly.
"""

from contextlib import suppress
from dataclasses import replace

from django.db import DatabaseError

import vast
from fleet import snapshot
from fleet.clients import Outside
from fleet.operator import notices
from fleet.rules.health import assess
from fleet.rules.lifecycle import Kind, Life, Phase
from fleet.rules.plan.shedding import shedding
from fleet.rules.policy import Policy
from fleet.rules.state import FleetState, HaltState, InstanceState
from fleet.rules.words import counted
from fleet.stages import describe


def take_over(outside: Outside, error: DatabaseError) -> None:
    """In place of a monitor pass."""
    text = f"Our database cannot be written ({describe(error)}), so nothing is rented or destroyed. {stop(outside)}"
    notices.tell_directly(text, outside.clock.now())


def stop(outside: Outside, halt: HaltState | None = None) -> str:
    """Stop what a halt or a limit wants stopped, with no drain, and say what came of that."""
    try:
        state = snapshot.load(outside.clock.now(), Policy() if halt else None)  # A halt needs no policy.
    except DatabaseError:
        return "It cannot be read either, so no limit is enforced. Stop instances in Vast.ai's console if need be."
    with suppress(vast.VastError):
        state = _as_listed(state, {row.id: row for row in outside.vast.instances()})
    stopped, failures = [], []
    for instance in _to_stop(state, halt or state.halt):
        try:
            outside.vast.stop(instance.id or 0)
            stopped.append(str(instance.id))
        except vast.VastError as error:
            failures.append(str(error))
    done = f"Vast.ai accepted the stop of {counted(len(stopped), 'instance')}: {', '.join(stopped)}."
    return " ".join([done if stopped else "No instance was stopped.", *failures[:3]])


def _as_listed(state: FleetState, rows: dict[int, vast.Instance]) -> FleetState:
    """Our tables do not know what an earlier last resort has stopped."""

    def seen(instance: InstanceState) -> InstanceState:
        row = rows.get(instance.id or 0)
        return replace(instance, life=Life(Phase.STOPPED, state.now)) if row and row.intended == "stopped" else instance

    return replace(state, instances=tuple(map(seen, state.instances)))


def _to_stop(state: FleetState, halt: HaltState | None) -> list[InstanceState]:
    wanted = [instance for instance in state.instances if instance.id and instance.phase != Phase.STOPPED]
    if not halt:
        if state.policy.standstill or state.policy.mode == "approve":
            return []
        shed = {step.instance for step in shedding(state, assess(state), state.instances) if step.kind == Kind.STOP}
        # Those that were on their way out are counted as stopped already.
        wanted = [instance for instance in wanted if instance in shed or not instance.life.running]
    return [instance for instance in wanted if not instance.protected or (halt and halt.at_once)]
