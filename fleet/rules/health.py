"""What is wrong with each instance, and whether so many fail that the cause must lie elsewhere."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from fleet.rules.demand import DemandState
from fleet.rules.state import RUNNING, FleetState, InstanceState, Phase
from fleet.rules.words import span

BOOT_LIMIT = timedelta(hours=3)
RESUME_LIMIT = timedelta(minutes=45)
# Vast.ai takes about a minute to show a start or a stop.
STATUS_GRACE = timedelta(minutes=3)
OFFLINE_LIMIT = timedelta(minutes=10)
# Longer than it takes a heartbeat to go stale, so that an outage shows whole before anyone is restarted.
SILENCE_LIMIT = timedelta(minutes=5)
CONTRACT_MARGIN = timedelta(minutes=30)
RECENT = timedelta(minutes=30)
FAILING_TASKS = 4
COLLAPSED_SHARE = 0.15
OUTAGE_LEAST = 3
HALTED = ("exited", "stopped", "frozen")


@dataclass(frozen=True, slots=True)
class Fault:
    code: str
    text: str
    blame: bool = True  # the machine's own doing, as far as this one instance shows
    curable: bool = False  # a restart may mend it
    shared: bool = True  # the tunnel, the database or the image could be the cause
    sure: bool = True  # it has lasted long enough to act on


@dataclass(frozen=True, slots=True)
class Health:
    faults: dict[int, Fault]  # by instance key
    suspects: tuple[InstanceState, ...] = ()  # failing together
    outage: bool = False  # the fleet is held; suspects with no outage mean that a probe has proved


def assess(state: FleetState) -> Health:
    running = [i for i in state.instances if i.phase in RUNNING]
    faults = {i.key: fault for i in running if (fault := fault_of(i, state))}
    failing = [i for i in running if i.key in faults and faults[i.key].shared and not i.probe]
    workers = [i for i in running if i.phase == Phase.WORKING]
    together = _most(failing, running) or _most([i for i in failing if i.phase == Phase.WORKING], workers)
    proving = [i for i in running if i.key not in faults and _proves(i, state)]
    # Sending the failing away does not end an outage. One of them must recover, or a probe must prove.
    lasting = state.outage_since and not state.demand.idle_long and not any(i.suspect for i in proving)
    if not (together or lasting):
        return Health(faults)
    suspects = tuple(i for i in failing if together or i.suspect)
    return Health(faults, suspects, outage=not any(i.probe for i in proving))


def fault_of(instance: InstanceState, state: FleetState) -> Fault | None:
    if instance.phase == Phase.UNCONFIRMED:
        return None
    if fault := _rental_fault(instance, state.now):
        return fault
    if state.demand.state == DemandState.UNKNOWN or not instance.mapped:
        return None
    return _boot_fault(instance, state) if instance.phase == Phase.BOOTING else _work_fault(instance, state)


def _most(some: list[InstanceState], of: list[InstanceState]) -> bool:
    return len(some) >= OUTAGE_LEAST and 2 * len(some) > len(of)


def _proves(instance: InstanceState, state: FleetState) -> bool:
    return instance.is_live(state.now) and (instance.recent_proofs > 0 or not state.demand.waiting)


def _rental_fault(instance: InstanceState, now: datetime) -> Fault | None:
    """What Vast.ai's own row shows."""
    lasted = now - max(instance.status_since or now, instance.phase_since, instance.remedied_at or instance.phase_since)
    if instance.mismatch:
        return Fault("mismatch", f"is not what was offered: {instance.mismatch}", shared=False)
    if instance.ends_at and instance.ends_at - now <= CONTRACT_MARGIN:
        return Fault("contract", "is at the end of its contract", blame=False, shared=False)
    if instance.is_live(now):
        return None  # Curio hears from it, and Vast.ai's status is often late.
    if instance.status in ("offline", "unknown") and lasted >= OFFLINE_LIMIT:
        return Fault("offline", f"is on a host that has been offline for {span(lasted)}", shared=False)
    return _start_fault(instance) if lasted >= STATUS_GRACE else None


def _start_fault(instance: InstanceState) -> Fault | None:
    message = instance.message.lower()
    if instance.status == "created" and "oci runtime create failed" in message:
        return Fault("container", "could not start its container", shared=False)
    if instance.status in ("", "loading", "created") and instance.intended == "stopped":
        ours = any(phrase in message for phrase in ("manifest", "access denied", "unauthorized"))
        cause = "the registry does not serve it" if ours else "the host failed to fetch it"
        return Fault("image", f"could not pull the image: {cause}", blame=not ours)
    if instance.status in HALTED and instance.resumed and instance.phase == Phase.BOOTING:
        return Fault("taken", "cannot start, since another renter has its GPU", blame=False, shared=False)
    if instance.status in HALTED and instance.intended != "running":
        return Fault("stopped", "was stopped by Vast.ai", blame=False)
    if instance.status in HALTED:
        return Fault("exited", "has a container that is no longer running", curable=True)
    return None


def _boot_fault(instance: InstanceState, state: FleetState) -> Fault | None:
    waited = state.now - instance.phase_since
    if waited >= (RESUME_LIMIT if instance.resumed else BOOT_LIMIT):
        return Fault("boot", f"has not joined the cluster after {span(waited)}")
    return None


def _work_fault(instance: InstanceState, state: FleetState) -> Fault | None:
    now = state.now
    if instance.recent_errors >= FAILING_TASKS and instance.recent_errors > instance.recent_proofs:
        text = f"failed {instance.recent_errors} tasks and finished {instance.recent_proofs} ({instance.last_error})"
        return Fault("failing", text, blame=instance.recent_faults >= FAILING_TASKS, curable=True)
    if not instance.is_live(now):
        silence = now - (instance.heartbeat_at or instance.phase_since)
        text = f"has sent Curio no heartbeat for {span(silence)}"
        return Fault("silent", text, curable=True, sure=silence >= SILENCE_LIMIT)
    if instance.fed_since and now - instance.fed_since >= RECENT:
        expected = state.rate(instance.config) * (RECENT / timedelta(hours=1))
        if instance.recent_proofs < COLLAPSED_SHARE * expected:
            text = f"finished {instance.recent_proofs} proofs in {span(RECENT)} of work, where {expected:.0f} were due"
            own = not instance.recent_outside_errors and instance.recent_errors == instance.recent_faults
            return Fault("collapsed", text, blame=own, curable=True)
    return None
