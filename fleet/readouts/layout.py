"""What holds a rental through no fault of its own, and the room on the hosts that run its nodes."""

from dataclasses import dataclass
from datetime import datetime

from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from fleet import clock, snapshot
from fleet.models import Instance
from fleet.rules.cluster import SECTOR_TASKS
from fleet.rules.demand import HOUR
from fleet.rules.hindrances import GRACE, TRY_FOR, held_for, hindrance
from fleet.rules.lifecycle import Phase
from fleet.rules.policy import DEDICATED
from fleet.rules.state import FleetState, InstanceState, Link
from vast import Offer

NODE_SOURCES = ("curio", "curio-cli", "ssh")  # in a dedicated rental's log, those that our host writes


@dataclass(frozen=True, slots=True)
class Hindered:
    why: str
    since: datetime
    stop_at: datetime | None  # None if it is not running, or something keeps it from being stopped
    outlook: str

    @property
    def text(self) -> str:
        return f"It is held, since {self.why}. {self.outlook}".strip()


@dataclass(frozen=True, slots=True)
class HostRoom:
    name: str
    alive: bool
    capacity: int
    nodes: int  # its rentals that are not stopped
    room: int  # for more; none while it is not alive, or has a problem
    links_up: int
    curio_version: str
    problem: str


def held(instance: InstanceState, state: FleetState) -> Hindered | None:
    if not (why := hindrance(instance, state).rstrip(".")) or _may_be_only_booting(instance, state):
        return None
    since, life = instance.held_since or state.now, instance.life
    if not life.running:
        return Hindered(why, since, None, "")
    if obstacle := state.policy.standstill or "its pin" * instance.pinned or "deadline-bound work" * instance.protected:
        return Hindered(why, since, None, f"It goes on billing: {obstacle} keeps it from being stopped.")
    stop_at = since + HOUR * state.policy.hold_hours
    if instance.phase == Phase.BOOTING and life.since > stop_at:  # It was started again, as a trial.
        stop_at = life.since + TRY_FOR
    when = f"by {timezone.localtime(stop_at):%d %b %H:%M %Z}" if stop_at > state.now else "at the monitor's next pass"
    return Hindered(why, since, stop_at, f"Unless that ends, it is stopped {when}.")


def all_held(state: FleetState) -> dict[int, Hindered]:
    """By the instance's key."""
    return {instance.key: found for instance in state.instances if (found := held(instance, state))}


def held_now() -> dict[int, Hindered]:
    """For pages and routes that must work while the stored policy is invalid."""
    try:
        return all_held(snapshot.load(clock.now()))
    except ImproperlyConfigured:
        return {}


def link(instance: Instance) -> Link | None:
    """A host that has died could not write that its links went down."""
    if not (node := getattr(instance, "node", None)):
        return None
    return Link(node.link) if node.host.view(clock.now()).alive else Link.DOWN


def hosts(state: FleetState) -> list[HostRoom]:
    """Those that are alive, or that a rental belongs to. Empty unless the dedicated layout is in use."""
    found = []
    for name, host in sorted(state.hosts.items()):
        own = [(i.phase, i.node.link) for i in state.instances if i.node and i.node.host == name]
        nodes = sum(phase != Phase.STOPPED for phase, _ in own)
        room = max(0, host.capacity - nodes) if host.alive and not host.problem else 0
        up = sum(link == Link.UP for _, link in own) * host.alive
        if host.alive or own:
            found.append(HostRoom(name, host.alive, host.capacity, nodes, room, up, host.curio_version, host.problem))
    return found


def proxied(offer: Offer, state: FleetState) -> bool:
    """It has no direct port, so its proofs would pass through Vast.ai's SSH proxy."""
    return state.policy.layout == DEDICATED and not offer.direct


def sectors_shut_out(state: FleetState) -> bool:
    """Our nodes have failed own sectors, and a `resume` would let them try again."""
    return any(SECTOR_TASKS & set(state.cluster.enabled(layout)) for layout in state.cluster.cut_off)


def _may_be_only_booting(instance: InstanceState, state: FleetState) -> bool:
    if instance.restraint or not instance.node or instance.phase not in (Phase.UNCONFIRMED, Phase.BOOTING):
        return False
    host = state.hosts[instance.node.host]
    return host.alive and not host.problem and held_for(instance, state) < GRACE
