"""Estimates when the first proof is due. Work that waits for a rental's first boot does not count as a stall."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from fleet.rules.demand import HOUR, STALLED_AFTER
from fleet.rules.faults import Fault, download_left
from fleet.rules.lifecycle import RUNNING, Phase, Stage
from fleet.rules.record import PRIOR_BOOT_HOURS
from fleet.rules.state import FleetState, InstanceState

# These three are our estimates.
FIRST_PROOF = timedelta(minutes=5)  # from joining the cluster
AFTER_DOWNLOAD = timedelta(minutes=15)  # for the benchmark, and to start Curio
RESUMING = timedelta(minutes=10)
LEEWAY = timedelta(minutes=30)


class FirstProof(NamedTuple):
    due: datetime
    overdue: bool


def expected(state: FleetState, faults: Mapping[int, Fault]) -> FirstProof | None:
    """When the fleet's first proof is due.

    None if no sound rental is starting, if a worker has already had time to prove, or during an outage.
    """
    if state.outage_since:
        return None
    running = [instance for instance in state.instances if instance.phase in RUNNING]
    starting = [instance for instance in running if _is_starting(instance, state.now, faults)]
    others_could = state.demand.attended and not any(instance.is_live(state.now) for instance in starting)
    if others_could or any(each.life.live_at and each not in starting for each in running):
        return None
    return min((_first_proof(each, state) for each in starting), key=lambda one: (one.overdue, one.due), default=None)


def on_its_way(state: FleetState, faults: Mapping[int, Fault]) -> bool:
    return bool((first := expected(state, faults)) and not first.overdue)


def usual_boot(instance: InstanceState, state: FleetState) -> timedelta:
    return HOUR * (state.record(instance.config).boot_hours or PRIOR_BOOT_HOURS)


def _is_starting(instance: InstanceState, now: datetime, faults: Mapping[int, Fault]) -> bool:
    life = instance.life
    if instance.key in faults:
        return False
    if instance.phase == Phase.WORKING:
        return now - life.since < STALLED_AFTER and not life.remedies
    return life.resumed or not life.live_at


def _first_proof(instance: InstanceState, state: FleetState) -> FirstProof:
    life, usual = instance.life, usual_boot(instance, state)
    if instance.phase == Phase.WORKING:
        joins = life.since
    elif life.resumed:
        joins = life.since + RESUMING
    elif (left := download_left(instance)) is not None:
        joins = (instance.progress_at or state.now) + left + AFTER_DOWNLOAD
    elif life.stage not in (Stage.LOADING, Stage.REGISTERED):
        joins = (instance.stage_since or life.since) + AFTER_DOWNLOAD
    else:
        joins = life.since + usual
    # A slow download keeps pushing its own estimate back, so a boot of twice the usual length is late too.
    return FirstProof(joins + FIRST_PROOF, state.now > min(joins + FIRST_PROOF, life.since + 2 * usual) + LEEWAY)
