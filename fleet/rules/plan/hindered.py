"""Stops the rentals that something at our end has kept from working for too long."""

from collections.abc import Iterator
from datetime import timedelta

from curio.types import HEARTBEAT_FRESH
from fleet.rules.cluster import Restraint
from fleet.rules.demand import HOUR
from fleet.rules.hindrances import TRY_FOR, held_for, hindrance
from fleet.rules.lifecycle import FITS, Cause, Kind, Phase
from fleet.rules.state import FleetState, InstanceState
from fleet.rules.steps import Step
from fleet.rules.words import span

# Curio deletes a storage URL that has failed for 126 minutes.
LAST_CALL = timedelta(minutes=95)
# A cordon that works shows within this time, well before a sector uses up its ten attempts in eight minutes.
CORDON_LIMIT = timedelta(minutes=2)


def stops(state: FleetState) -> Iterator[Step]:
    dead_since, limit = state.cluster.dead_since, HOUR * state.policy.hold_hours
    for instance in state.instances:
        if instance.phase not in FITS[Kind.STOP] or not instance.id or instance.protected:
            continue
        lasted = held_for(instance, state)
        if dead_since and state.now - dead_since >= LAST_CALL and _beyond_restraint(instance, state):
            reason = "Its node cannot be cordoned, and could delete a storage URL from the cluster's index."
            yield Step(Kind.STOP, Cause.STORAGE, reason, instance)
        elif instance.restraint == Restraint.SECTORS and lasted >= CORDON_LIMIT and _takes_tasks(instance, state):
            reason = "Its node cannot be cordoned, and would use up the attempts of own sectors."
            yield Step(Kind.STOP, Cause.STORAGE, reason, instance)
        elif instance.life.running and lasted >= limit:
            on_trial = instance.phase == Phase.BOOTING and state.now - instance.life.since < min(
                TRY_FOR, lasted - limit
            )
            if not on_trial and (why := hindrance(instance, state)):
                reason = f"It has been held for {span(lasted)}, since {why}. Stopping keeps its disk."
                yield Step(Kind.STOP, Cause.HOLD, reason, instance)


def _takes_tasks(instance: InstanceState, state: FleetState) -> bool:
    return instance.is_heard(state.now) and _beyond_restraint(instance, state)


def _beyond_restraint(instance: InstanceState, state: FleetState) -> bool:
    """Whether the instance's node may take a task, with neither `nodes` nor our supervisor able to prevent that."""
    if instance.node or not instance.mapped or instance.cordoned:
        return False
    obeys = instance.report_at is not None and state.now - instance.report_at <= HEARTBEAT_FRESH
    if obeys:
        return bool(instance.curio_running)
    return instance.status == "running"
