"""The steps that cannot wait: mend or clear away what has failed."""

from collections.abc import Iterator
from datetime import timedelta

from curio.types import HEARTBEAT_FRESH
from fleet.rules.faults import RECENT, REPORT_LIMIT, Fault
from fleet.rules.health import Health
from fleet.rules.lifecycle import CURIO_RESTARTED, REBOOTED, RUNNING, Cause, Kind, Phase
from fleet.rules.state import FleetState, InstanceState
from fleet.rules.steps import Step
from fleet.rules.words import span

PATIENCE = {CURIO_RESTARTED: timedelta(minutes=10), REBOOTED: timedelta(minutes=20)}
STOP_LIMIT = timedelta(minutes=30)
PROBE_AFTER, LONGEST_PROBE_GAP = timedelta(minutes=30), timedelta(hours=6)


def past_mending(instance: InstanceState, state: FleetState, health: Health) -> bool:
    """Whether the instance is beyond repair, so that the plan should stop counting on it."""
    fault = health.faults.get(instance.key)
    if not fault or not fault.sure or (health.outage and instance in health.suspects):
        return False
    if not fault.curable or instance in health.suspects:
        return True
    return instance.life.remedies >= REBOOTED and not recovering(instance, state)


def repairs(state: FleetState, health: Health) -> Iterator[Step]:
    for instance in state.instances:
        fault = health.faults.get(instance.key)
        if not fault or not fault.sure or (health.outage and instance in health.suspects):
            continue
        if health.outage and instance.life.probe and instance.life.resumed and fault.shared:
            yield Step(Kind.STOP, Cause.HOLD, f"As a probe it {fault.text}; stopping keeps its disk.", instance)
        elif fault.code == "stopped" and _parks(instance, state):
            yield Step(Kind.STOP, Cause.HOLD, f"It {fault.text}, and is parked until it can be started.", instance)
        elif past_mending(instance, state, health):
            tried = ", and a reboot did not mend it" if instance.life.remedies >= REBOOTED else ""
            yield Step(Kind.DESTROY, Cause.FAULT, f"It {fault.text}{tried}.", instance, fault=fault)
        elif not recovering(instance, state):
            yield restart(instance, fault, state)


def unstopped(state: FleetState) -> Iterator[Step]:
    for instance in state.instances:
        waited = state.now - max(instance.life.since, state.listed_since or instance.life.since)
        if instance.phase == Phase.STOPPING and waited >= STOP_LIMIT:
            yield Step(
                Kind.DESTROY, Cause.FAULT, f"It has not stopped in {span(waited)}, and may bill in full.", instance
            )


def holds(state: FleetState, health: Health) -> Iterator[Step]:
    """Keeps the fleet from being held for ever, in an outage or while Curio cannot be read.

    In an outage, one instance first makes way for a probe. After `hold_hours`, those that do not prove are stopped.
    """
    blind = state.blind
    since = state.blind_since if blind else state.outage_since if health.outage else None
    if since is None:
        return
    lasted = state.now - since
    held = [i for i in (state.instances if blind else health.suspects) if i.phase in RUNNING and i.id and not i.pinned]
    if lasted >= timedelta(hours=state.policy.hold_hours):
        for instance in held:
            if not instance.proved_at or state.now - instance.proved_at > RECENT:
                reason = f"It shows no sign of proving after {span(lasted)} on hold; stopping keeps its disk."
                yield Step(Kind.STOP, Cause.HOLD, reason, instance)
    elif not blind and held and lasted >= PROBE_AFTER and not state.probed:
        reason = f"Most of the fleet has been failing for {span(lasted)}; it makes way for a probe."
        yield Step(Kind.DESTROY, Cause.PROBE, reason, max(held, key=state.running_cost))


def probe_due(state: FleetState) -> bool:
    """Whether to send a probe now. Probes go one at a time, and further apart as the outage goes on."""
    since = state.outage_since or state.now
    if state.demand.idle_long or state.awaiting or any(instance.life.probe for instance in state.instances):
        return False
    if not state.probe_at:
        return state.now - since >= PROBE_AFTER
    return state.now - state.probe_at >= min(max(PROBE_AFTER, (state.probe_at - since) / 2), LONGEST_PROBE_GAP)


def _parks(instance: InstanceState, state: FleetState) -> bool:
    """Whether to park, and not replace, an instance that Vast.ai has stopped.

    An instance that was working gets one more start. If the account has no credit, no instance is at fault.
    """
    return instance.phase == Phase.WORKING or state.broke


def recovering(instance: InstanceState, state: FleetState) -> bool:
    if not instance.life.remedied_at:
        return False
    # After a reboot the supervisor reports long before Curio does, so a silent supervisor gets a shorter wait.
    mute = instance.report_at is not None and instance.report_at <= instance.life.remedied_at
    return state.now - instance.life.remedied_at < (REPORT_LIMIT if mute else PATIENCE[instance.life.remedies])


def restart(instance: InstanceState, fault: Fault, state: FleetState) -> Step:
    listening = instance.report_at is not None and state.now - instance.report_at <= HEARTBEAT_FRESH
    reboot = bool(instance.life.remedies) or not listening
    reason = f"It {fault.text}; {'a reboot' if reboot else 'restarting Curio'} is cheaper than a new boot."
    return Step(Kind.RESTART, Cause.FAULT, reason, instance, fault=fault, reboot=reboot)
