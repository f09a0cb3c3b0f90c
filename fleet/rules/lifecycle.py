"""An instance's life. `after` is the only place where its phase, or a fact that belongs to a phase, changes."""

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
    UNCONFIRMED = "unconfirmed"  # We asked for the instance, and Vast.ai has not listed it yet.
    BOOTING = "booting"
    WORKING = "working"  # Curio has heard the worker since the instance last started.
    DRAINING = "draining"
    STOPPING = "stopping"
    STOPPED = "stopped"
    DESTROYING = "destroying"
    GONE = "gone"
    LOST = "lost"  # Vast.ai never listed the instance, so it reserves nothing. It is still ours if it turns up.


ENDED = (Phase.GONE, Phase.LOST)
RUNNING = (Phase.UNCONFIRMED, Phase.BOOTING, Phase.WORKING)


class Stage(StrEnum):
    """How far a worker says that its boot has come. The names are the Go manager's, and a stage never goes back."""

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
    LOSS = "loss"  # The market pays less than the instance costs to run.
    BLOCKED = "blocked"
    CHALLENGE = "challenge"
    ROLLOUT = "rollout"
    FAULT = "fault"
    LIMIT = "limit"
    HOLD = "hold"
    HALT = "halt"
    STORAGE = "storage"  # Only a stop can keep the node from harming the storage index or own sectors.
    PINNED = "pinned"
    ASKED = "asked"  # Somebody asked for a step that is not in the plan.
    ORDERED = "ordered"  # An operator sent the instance away. The plan never gives this cause.


@dataclass(frozen=True, slots=True)
class Life:
    phase: Phase
    since: datetime
    stage: Stage = Stage.LOADING
    live_at: datetime | None = None  # when the worker first joined the cluster
    suspect: bool = False  # failed in an outage, and has not recovered
    # Each field below is reset when the instance enters a phase that FACTS does not list for it.
    fed_since: datetime | None = None  # since when every pass has found the worker with work in hand or on offer
    misses: int = 0  # how many whole listings have lacked the instance
    probe: bool = False  # launched or started to test whether an outage is over
    scout: bool = False  # launched or started to look at the proof market
    resumed: bool = False  # started from a stop, with its downloads in place, and not heard since
    gpu_taken: bool = False  # Vast.ai has queued the start behind another renter
    remedies: int = 0  # the last remedy tried: CURIO_RESTARTED or REBOOTED
    remedied_at: datetime | None = None
    leaving: Kind | None = None  # the step that follows the drain
    drain_until: datetime | None = None
    cause: Cause | None = None  # why the instance was sent away
    was: Phase | None = None  # the phase before GONE, to return to if the instance was only thought gone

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
# The phases in which an instance can take each kind of step.
FITS = {
    Kind.START: (Phase.STOPPED,),
    Kind.STOP: (Phase.BOOTING, Phase.WORKING, Phase.DRAINING),
    Kind.RESTART: (Phase.BOOTING, Phase.WORKING),
    Kind.DESTROY: (Phase.BOOTING, Phase.WORKING, Phase.DRAINING, Phase.STOPPING, Phase.STOPPED),
}
LEAVING = {Kind.STOP: Phase.STOPPING, Kind.DESTROY: Phase.DESTROYING}


class Signal(StrEnum):
    """The events that carry no data."""

    CREATE_REFUSED = "create refused"
    START_ACCEPTED = "start accepted"
    GPU_TAKEN = "GPU taken"
    DRAINED = "drained"
    DRAIN_CALLED_OFF = "drain called off"
    REBOOT_ACCEPTED = "reboot accepted"
    ADOPTED = "adopted"


class Listed(NamedTuple):
    """Vast.ai's listing shows the instance."""

    created_at: datetime
    halted: bool  # The instance holds no GPU, and is not about to.
    meant_to_run: bool
    ours: bool = True


class Absent(NamedTuple):
    """A whole listing from Vast.ai lacks the instance."""

    confirmed: bool


class Heard(NamedTuple):
    """Curio has a row for the instance's worker."""

    at: datetime
    live: bool
    fed: bool
    watching: bool = True  # false after a gap in our readings of Curio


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
    """The life after an event. An event that does not fit the phase is ignored, so a late one is harmless."""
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
        # If it turns up again, it must still be destroyed.
        case AskedToLeave(Kind.DESTROY, cause) if phase == Phase.GONE:
            return replace(life, was=Phase.DESTROYING, cause=cause)
        case Signal():
            return _signalled(life, event, now)
    return life


def _signalled(life: Life, signal: Signal, now: datetime) -> Life:
    match signal, life.phase:
        case Signal.CREATE_REFUSED, Phase.UNCONFIRMED:
            return _enter(life, Phase.LOST, now)
        case Signal.START_ACCEPTED, Phase.BOOTING:
            return replace(life, since=now)  # The time allowed for a start runs from the call that worked.
        case Signal.GPU_TAKEN, Phase.BOOTING:
            return replace(life, gpu_taken=True)
        case Signal.DRAINED, Phase.DRAINING if life.leaving:
            return _enter(life, LEAVING[life.leaving], now)
        case Signal.DRAIN_CALLED_OFF, Phase.DRAINING:
            return _enter(life, Phase.WORKING, now)
        case Signal.DRAIN_CALLED_OFF, Phase.STOPPING:  # Vast.ai has been refusing the stop.
            return _enter(life, Phase.BOOTING, now, resumed=bool(life.live_at))
        case Signal.REBOOT_ACCEPTED, _ if life.remedies:
            return replace(life, remedied_at=now)  # The time allowed to recover runs from the call that worked.
        case Signal.ADOPTED, Phase.WORKING:
            return _enter(life, Phase.WORKING, now, live_at=now)
    return life


def _listed(life: Life, listed: Listed, now: datetime) -> Life:
    if not listed.ours:
        return _enter(life, Phase.STOPPED if listed.halted else Phase.WORKING, life.since)
    match life.phase:
        case Phase.UNCONFIRMED | Phase.LOST:
            return _enter(life, Phase.BOOTING, listed.created_at)
        # A listing fetched while we were destroying the instance may still show it, so that listing is ignored.
        case Phase.GONE if life.was != Phase.DESTROYING or now - life.since >= STATUS_GRACE:
            # A stop is backdated as if it had had time to show, so it can be judged again before it is repeated.
            since = now - STATUS_GRACE if life.was == Phase.STOPPING else now
            return _listed(_enter(life, life.was or Phase.BOOTING, since), listed, now)
        case Phase.STOPPING if listed.halted:
            return _enter(life, Phase.STOPPED, now)
        case Phase.STOPPED if listed.meant_to_run:
            # A queued start went through, or someone started it in Vast.ai's console. Either way it may bill in full.
            return _enter(life, Phase.BOOTING, now, resumed=bool(life.live_at))
    return life


def _absent(life: Life, confirmed: bool, now: datetime) -> Life:
    if life.phase == Phase.UNCONFIRMED:
        lost = life.misses + 1 >= LOST_AFTER_LISTINGS and now - life.since >= LOST_AFTER
        return _enter(life, Phase.LOST, now) if lost else replace(life, misses=life.misses + 1)
    return _enter(life, Phase.GONE, now, was=life.phase) if confirmed or life.phase == Phase.DESTROYING else life


def _heard(life: Life, heard: Heard, now: datetime) -> Life:
    # No other rental has this address, so even an old heartbeat proves that the first boot succeeded.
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
    # A halt hurries an operator's drain, but keeps its cause.
    if (life.cause, life.leaving) == (Cause.ORDERED, asked.kind):
        asked = asked._replace(cause=Cause.ORDERED)
    if asked.drain_for and life.phase in (Phase.WORKING, Phase.DRAINING):
        until = min(filter(None, (life.drain_until, now + asked.drain_for)))
        return _enter(life, Phase.DRAINING, now, cause=asked.cause, leaving=asked.kind, drain_until=until)
    # An instance that has already halted is STOPPED at once, so the next plan can start it instead of renting another.
    stopped = asked.kind == Kind.STOP and asked.halted
    return _enter(life, Phase.STOPPED if stopped else LEAVING[asked.kind], now, cause=asked.cause)


def _enter(life: Life, phase: Phase, since: datetime, **facts: Any) -> Life:
    lasting = {name: getattr(life, name) for name, phases in FACTS.items() if phase in phases}
    return replace(Life(phase, since, life.stage, life.live_at, life.suspect, **lasting), **facts)
