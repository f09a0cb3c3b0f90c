"""An instance's life. `after` is the only place where its phase, or a fact that belongs to a phase, changes.

docs/lifecycle.md has the same as a table.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

# Vast.ai takes about a minute to show a start or a stop.
STATUS_GRACE = timedelta(minutes=3)
LOST_AFTER_LISTINGS, LOST_AFTER = 3, timedelta(minutes=10)
CURIO_RESTARTED, REBOOTED = 1, 2
# An instance that has been well for this long gets the gentlest remedy again.
MENDED_AFTER = timedelta(hours=2)


class Phase(StrEnum):
    UNCONFIRMED = "unconfirmed"  # we asked for it, and Vast.ai has not shown it yet
    BOOTING = "booting"
    WORKING = "working"  # its worker has been heard in Curio since it last started
    DRAINING = "draining"
    STOPPING = "stopping"
    STOPPED = "stopped"
    DESTROYING = "destroying"
    GONE = "gone"
    LOST = "lost"  # never shown, so it reserves nothing; still ours if it turns up


ENDED = (Phase.GONE, Phase.LOST)
RUNNING = (Phase.UNCONFIRMED, Phase.BOOTING, Phase.WORKING)


class Stage(StrEnum):
    """How far its worker says that it has come. The names are the Go manager's, and the order is one-way."""

    LOADING = "loading"
    REGISTERED = "registered"
    PARAMS_DONE = "params_done"
    BENCH_DONE = "bench_done"
    RUNNING = "running"


class Kind(StrEnum):
    LAUNCH = "launch"
    STOP = "stop"
    START = "start"
    RESTART = "restart"
    DESTROY = "destroy"


class Cause(StrEnum):
    DEMAND = "demand"
    MINIMUM = "minimum"
    SCOUT = "scout"
    PROBE = "probe"
    IDLE = "idle"
    SURPLUS = "surplus"
    LOSS = "loss"  # the market pays under its running cost
    BLOCKED = "blocked"
    CHALLENGE = "challenge"
    ROLLOUT = "rollout"
    FAULT = "fault"
    LIMIT = "limit"
    HOLD = "hold"
    HALT = "halt"
    STORAGE = "storage"  # only a stop can keep its node from harming the storage index or own sectors
    PINNED = "pinned"
    ASKED = "asked"  # not in the plan
    ORDERED = "ordered"  # an operator sent it away; only a life has this cause


@dataclass(frozen=True, slots=True)
class Life:
    phase: Phase
    since: datetime
    stage: Stage = Stage.LOADING
    live_at: datetime | None = None  # when its worker first joined the cluster
    suspect: bool = False  # it failed in an outage, and has not recovered
    # Each of the rest ends when the instance leaves the phases that FACTS gives it.
    fed_since: datetime | None = None  # it has had work in hand, or on offer, at every look since
    misses: int = 0  # whole listings that lacked it
    probe: bool = False  # launched or started to test whether an outage is over
    scout: bool = False  # launched or started to look at the proof market
    resumed: bool = False  # started from a stop, with its downloads in place, and not heard since
    gpu_taken: bool = False  # its start is queued behind another renter
    remedies: int = 0  # CURIO_RESTARTED or REBOOTED
    remedied_at: datetime | None = None
    leaving: Kind | None = None  # what follows its drain
    drain_until: datetime | None = None
    cause: Cause | None = None  # why it was sent away
    was: Phase | None = None  # its phase when it went, which it takes up again if it was only thought gone

    @property
    def running(self) -> bool:
        return self.phase in RUNNING

    @property
    def doomed(self) -> bool:
        return self.phase == Phase.DESTROYING or (self.phase == Phase.DRAINING and self.leaving == Kind.DESTROY)


FACTS: dict[str, tuple[Phase, ...]] = {
    "fed_since": (),
    "misses": (Phase.UNCONFIRMED,),
    "probe": RUNNING,
    "scout": RUNNING,
    "resumed": (Phase.BOOTING, Phase.STOPPING, Phase.STOPPED, Phase.GONE),
    "gpu_taken": (Phase.BOOTING,),
    "remedies": (Phase.BOOTING, Phase.WORKING, Phase.DRAINING),
    "remedied_at": (Phase.BOOTING, Phase.WORKING, Phase.DRAINING),
    "leaving": (Phase.DRAINING, Phase.GONE),
    "drain_until": (Phase.DRAINING, Phase.GONE),
    "cause": (Phase.DRAINING, Phase.STOPPING, Phase.STOPPED, Phase.DESTROYING, Phase.GONE),
    "was": (),
}
# The phases in which each thing may be asked of it.
FITS = {
    Kind.START: (Phase.STOPPED,),
    Kind.STOP: (Phase.BOOTING, Phase.WORKING, Phase.DRAINING),
    Kind.RESTART: (Phase.BOOTING, Phase.WORKING),
    Kind.DESTROY: (Phase.BOOTING, Phase.WORKING, Phase.DRAINING, Phase.STOPPING, Phase.STOPPED),
}
LEAVING = {Kind.STOP: Phase.STOPPING, Kind.DESTROY: Phase.DESTROYING}


class Signal(StrEnum):
    """The events that carry no figure."""

    CREATE_REFUSED = "create refused"
    START_ACCEPTED = "start accepted"
    GPU_TAKEN = "GPU taken"
    DRAINED = "drained"
    DRAIN_CALLED_OFF = "drain called off"
    REBOOT_ACCEPTED = "reboot accepted"
    ADOPTED = "adopted"


class Listed(NamedTuple):
    """Vast.ai shows it."""

    created_at: datetime
    halted: bool  # it holds no GPU, and is not about to
    meant_to_run: bool
    ours: bool = True


class Absent(NamedTuple):
    """A whole listing lacks it."""

    confirmed: bool


class Heard(NamedTuple):
    """Curio has a row for its worker."""

    at: datetime
    live: bool
    fed: bool
    watching: bool = True  # we saw the last look too


class Reported(NamedTuple):
    stage: Stage


class Assessed(NamedTuple):
    """The monitor has judged the fleet's health."""

    outage: bool
    suspect: bool
    failing: bool


class AskedToStart(NamedTuple):
    probe: bool = False
    scout: bool = False


class AskedToRestart(NamedTuple):
    reboot: bool


class AskedToLeave(NamedTuple):
    kind: Kind
    cause: Cause
    drain_for: timedelta | None = None
    halted: bool = False


Event = Signal | Listed | Absent | Heard | Reported | Assessed | AskedToStart | AskedToRestart | AskedToLeave


def after(life: Life, event: Event, now: datetime) -> Life:
    """An event that makes no sense in this phase changes nothing, so late and repeated ones are harmless."""
    phase = life.phase
    match event:
        case Heard() if phase not in ENDED:
            return _heard(life, event, now)
        case Listed():
            return _listed(life, event, now)
        case Assessed():
            return _assessed(life, event, now)
        case Absent(confirmed) if phase not in ENDED:
            return _absent(life, confirmed, now)
        case Reported(stage) if phase not in (Phase.DESTROYING, Phase.GONE):
            return replace(life, stage=max(life.stage, stage, key=list(Stage).index))
        case AskedToStart(probe, scout) if phase in FITS[Kind.START]:
            return _enter(life, Phase.BOOTING, now, resumed=bool(life.live_at), probe=probe, scout=scout)
        case AskedToRestart(reboot) if phase in FITS[Kind.RESTART]:
            return replace(life, remedies=REBOOTED if reboot else CURIO_RESTARTED, remedied_at=now, fed_since=None)
        case AskedToLeave(kind) if phase in FITS[kind]:
            return _leave(life, event, now)
        case AskedToLeave(Kind.DESTROY, cause) if phase == Phase.GONE:  # In case it is only thought gone.
            return replace(life, was=Phase.DESTROYING, cause=cause)
        case Signal():
            return _signalled(life, event, now)
    return life


def _signalled(life: Life, signal: Signal, now: datetime) -> Life:
    match signal, life.phase:
        case Signal.CREATE_REFUSED, Phase.UNCONFIRMED:
            return _enter(life, Phase.LOST, now)
        case Signal.START_ACCEPTED, Phase.BOOTING:
            return replace(life, since=now)  # Its time to start runs from the call that worked.
        case Signal.GPU_TAKEN, Phase.BOOTING:
            return replace(life, gpu_taken=True)
        case Signal.DRAINED, Phase.DRAINING if life.leaving:
            return _enter(life, LEAVING[life.leaving], now)
        case Signal.DRAIN_CALLED_OFF, Phase.DRAINING:
            return _enter(life, Phase.WORKING, now)
        case Signal.DRAIN_CALLED_OFF, Phase.STOPPING:  # Vast.ai has been refusing the stop.
            return _enter(life, Phase.BOOTING, now, resumed=bool(life.live_at))
        case Signal.REBOOT_ACCEPTED, _ if life.remedies:
            return replace(life, remedied_at=now)  # Its time to recover runs from the call that worked.
        case Signal.ADOPTED, Phase.WORKING:
            return _enter(life, Phase.WORKING, now, live_at=now)
    return life


def _listed(life: Life, listed: Listed, now: datetime) -> Life:
    if not listed.ours:
        return _enter(life, Phase.STOPPED if listed.halted else Phase.WORKING, life.since)
    match life.phase:
        case Phase.UNCONFIRMED | Phase.LOST:
            return _enter(life, Phase.BOOTING, listed.created_at)
        # A listing that was on its way as we destroyed it shows nothing new.
        case Phase.GONE if life.was != Phase.DESTROYING or now - life.since >= STATUS_GRACE:
            # A stop has had its time to show, so it can be judged again before it is repeated.
            since = now - STATUS_GRACE if life.was == Phase.STOPPING else now
            return _listed(_enter(life, life.was or Phase.BOOTING, since), listed, now)
        case Phase.STOPPING if listed.halted:
            return _enter(life, Phase.STOPPED, now)
        case Phase.STOPPED if listed.meant_to_run:
            # A queued start, or someone at Vast.ai's console. Either way it may bill in full.
            return _enter(life, Phase.BOOTING, now, resumed=bool(life.live_at))
    return life


def _absent(life: Life, confirmed: bool, now: datetime) -> Life:
    if life.phase == Phase.UNCONFIRMED:
        lost = life.misses + 1 >= LOST_AFTER_LISTINGS and now - life.since >= LOST_AFTER
        return _enter(life, Phase.LOST, now) if lost else replace(life, misses=life.misses + 1)
    return _enter(life, Phase.GONE, now, was=life.phase) if confirmed or life.phase == Phase.DESTROYING else life


def _heard(life: Life, heard: Heard, now: datetime) -> Life:
    # The address is this rental's alone, so any heartbeat shows a first boot, even one that we slept through.
    if life.phase == Phase.BOOTING and (not life.live_at or (heard.live and heard.at > life.since)):
        life = _enter(life, Phase.WORKING, now, live_at=life.live_at or now)
    fed_since = ((life.fed_since if heard.watching else None) or now) if heard.fed else None
    return life if fed_since == life.fed_since else replace(life, fed_since=fed_since)


def _assessed(life: Life, found: Assessed, now: datetime) -> Life:
    if life.remedied_at and now - life.remedied_at > MENDED_AFTER and not found.failing:
        life = replace(life, remedies=0, remedied_at=None)
    suspect, probe = found.suspect or (life.suspect and (found.outage or found.failing)), life.probe and found.outage
    return life if (suspect, probe) == (life.suspect, life.probe) else replace(life, suspect=suspect, probe=probe)


def _leave(life: Life, asked: AskedToLeave, now: datetime) -> Life:
    if (life.cause, life.leaving) == (Cause.ORDERED, asked.kind):  # A halt only hurries what an operator began.
        asked = asked._replace(cause=Cause.ORDERED)
    if asked.drain_for and life.phase in (Phase.WORKING, Phase.DRAINING):
        until = min(filter(None, (life.drain_until, now + asked.drain_for)))
        return _enter(life, Phase.DRAINING, now, cause=asked.cause, leaving=asked.kind, drain_until=until)
    # At once, if it has stopped already. The next plan can then start it, and need not rent another.
    stopped = asked.kind == Kind.STOP and asked.halted
    return _enter(life, Phase.STOPPED if stopped else LEAVING[asked.kind], now, cause=asked.cause)


def _enter(life: Life, phase: Phase, since: datetime, **facts: Any) -> Life:
    lasting = {name: getattr(life, name) for name, phases in FACTS.items() if phase in phases}
    return replace(Life(phase, since, life.stage, life.live_at, life.suspect, **lasting), **facts)
