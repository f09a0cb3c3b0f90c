"""What keeps a rental from working through no fault of its own, and whether we could serve one more."""

from collections import Counter
from datetime import timedelta

from fleet.rules import versions
from fleet.rules.demand import HOUR
from fleet.rules.lifecycle import Cause, Phase
from fleet.rules.policy import DEDICATED
from fleet.rules.state import FleetState, HostState, InstanceState, Link

# Every boot is briefly hindered, until its link is dialled and its node is heard, so a short hindrance is ignored.
GRACE = timedelta(minutes=5)
# When a host cannot reach its only rental, either may be broken. After this long a second is rented to show which.
WITNESS_AFTER = timedelta(minutes=30)
# When all of a host's rentals are stopped, only starting one can show that the trouble is over. These are how long such
# a try lasts, and the shortest and longest rest between tries.
TRY_FOR, LEAST_REST, MOST_REST = timedelta(minutes=30), timedelta(hours=1), timedelta(hours=6)
NO_HOST = "no `proofherd nodes` is alive"


def hindrance(instance: InstanceState, state: FleetState) -> str:
    """Why the instance cannot work through no fault of its own, or "" if nothing hinders it."""
    return instance.restraint.text if instance.restraint else at_our_end(instance, state)


def at_our_end(instance: InstanceState, state: FleetState) -> str:
    if not (node := instance.node):
        return ""
    host, linked = state.hosts[node.host], node.link == Link.UP
    if not host.alive:
        return f"`proofherd nodes` is not alive on {host.name}"
    if linked and instance.curio_running and (instance.is_heard(state.now) or state.blind):
        return ""
    if host.problem:
        return f"{host.name} can start no node: {host.problem}"
    if instance.life.running and instance.status == "running":
        if node.link == Link.DOWN and node.trouble:
            return node.trouble
        if node.link == Link.DOWN and not any(i.node and i.node.link == Link.UP for i in _rentals(host, state)):
            return f"{host.name} reaches no rental over SSH"
        if linked and node.answers and instance.bench_passed:
            return node.trouble or f"cuzk answers, but Curio does not hear the node on {host.name}"
    downloading = linked and instance.life.running and not instance.bench_passed
    given_up = not downloading and _given_up(instance, host, state)
    if given_up and not any(i.is_live(state.now) for i in _rentals(host, state)):
        return f"no node on {host.name} has worked since they were stopped"
    return ""


def held_for(instance: InstanceState, state: FleetState) -> timedelta:
    return state.now - (instance.held_since or state.now)


def against_start(instance: InstanceState, state: FleetState, planned: Counter[str] | None = None) -> str:
    """Why the instance must stay stopped, or "". `planned` counts, by host, the launches and starts ahead of it."""
    if restraint := state.cluster.restraint(instance.layout):
        return restraint.text
    if not instance.node:
        return ""
    host, planned = state.hosts[instance.node.host], planned or Counter()
    if unable := _unable(host, state, planned):
        return unable
    if not (doubt := _doubt(host, state)):
        return ""
    rentals = _rentals(host, state)
    rest = min(max(LEAST_REST, max(held_for(i, state) for i in rentals) / 4), MOST_REST)
    rested = all(i.phase == Phase.STOPPED and state.now - i.life.since >= rest for i in rentals)
    its_turn = instance.life.since <= min((i.life.since for i in rentals if i.held_since), default=state.now)
    return "" if rested and its_turn and not planned[host.name] else doubt


def place(state: FleetState, planned: Counter[str] | None = None) -> tuple[str, str]:
    """Returns the host for a new rental's node, and the reason why nothing may be rented. Either may be empty."""
    if restraint := state.cluster.restraint(state.policy.layout):
        return "", restraint.text
    if state.policy.layout != DEDICATED:
        return "", ""
    planned, why = planned or Counter(), NO_HOST
    alive = (host for host in state.hosts.values() if host.alive)
    for host in sorted(alive, key=lambda host: -_room(host, state, planned)):
        excused = wants_witness(host, state) and not planned[host.name]
        if not (why := _unable(host, state, planned) or ("" if excused else _doubt(host, state))):
            return host.name, ""
    return "", why


def wants_witness(host: HostState, state: FleetState) -> bool:
    match _rentals(host, state):
        case [lone] if lone.node and lone.node.link == Link.DOWN and not lone.node.trouble and not lone.restraint:
            since = max(lone.held_since or state.now, host.started_at)
            up_since = max(filter(None, (lone.life.since, lone.status_since, lone.node.linked_at)))
            dialled = lone.life.running and lone.status == "running" and state.now - up_since >= GRACE
            return host.alive and dialled and state.now - since >= WITNESS_AFTER
    return False


def _rentals(host: HostState, state: FleetState) -> list[InstanceState]:
    return [instance for instance in state.instances if instance.node and instance.node.host == host.name]


def _room(host: HostState, state: FleetState, planned: Counter[str]) -> int:
    return host.capacity - planned[host.name] - sum(i.phase != Phase.STOPPED for i in _rentals(host, state))


def _unable(host: HostState, state: FleetState, planned: Counter[str]) -> str:
    if not host.alive:
        return f"`proofherd nodes` is not alive on {host.name}"
    if host.problem:
        return f"{host.name} can start no node: {host.problem}"
    # The host checks its version only once a minute, so on a new home it may not have seen the cluster's yet.
    allowed = "" if state.policy.allow_newer_curio else state.cluster.version
    if host.curio_version and (refusal := versions.refusal(host.curio_version, allowed)):
        return f"{host.name} can start no node: it {refusal}"
    if _room(host, state, planned) < 1:
        return f"{host.name} has room for only {host.capacity} nodes, by its memory and PROOFHERD_MAX_NODES"
    return ""


def _doubt(host: HostState, state: FleetState) -> str:
    """The trouble on this host that another rental would meet too, or "" if any node on the host works."""
    rentals = _rentals(host, state)
    if any(instance.is_live(state.now) for instance in rentals):
        return ""
    return next(filter(None, (at_our_end(i, state) for i in rentals if held_for(i, state) >= GRACE)), "")


def _given_up(instance: InstanceState, host: HostState, state: FleetState) -> bool:
    """Whether the instance has been hindered for all of hold_hours.

    A stopped instance gets another chance once `nodes` has restarted and stayed up, since that may mend the cause.
    """
    if held_for(instance, state) < HOUR * state.policy.hold_hours or not instance.held_since:
        return False
    restarted = instance.life.since < host.started_at <= state.now - GRACE
    return instance.life.running or (instance.life.cause == Cause.HOLD and not restarted)
