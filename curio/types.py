"""What a Curio cluster tells us, as typed objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum

PROOF_TASKS = ("PSProve", "PoRep", "UpdateProve")
MARKET_TASK = "PSProve"
SNAP_UNITS = 1.6  # The market's weight of a Snap proof. A PoRep is one unit.
ATTO = 10**18  # attoFIL in one FIL
# Deadline-bound work, which is never interrupted.
PROTECTED_TASKS = ("WdPost", "WinPost", "WdPostSubmit", "WdPostRecover", "SendMessage")
# Nodes beat every 60 s; two missed beats and some slack.
HEARTBEAT_FRESH = timedelta(minutes=3)
BUCKET = timedelta(minutes=5)
NEVER = datetime(2000, 1, 1, tzinfo=UTC)  # stands in for a date in Curio's database that makes no sense


class Blame(StrEnum):
    MACHINE = "machine"
    BAD_PROOF = "bad_proof"  # the machine's fault, unless the task fails elsewhere too
    NETWORK = "network"  # the market's fault, unless only one worker sees it
    INPUT = "input"
    CLUSTER = "cluster"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Worker:
    """A Curio node. Rows that share an address are merged: the one heard from last gets the tasks of all."""

    id: int
    address: str
    last_contact: datetime
    name: str = ""
    version: str = ""
    tasks: tuple[str, ...] | None = None  # None until its details row is written
    started_at: datetime | None = None  # by the worker's own clock
    cordoned: bool = False
    owned: Mapping[str, int] = field(default_factory=dict)  # task name: count, for every kind of task
    proof_ids: tuple[int, ...] = ()  # the proof tasks that it owns
    false_contact: datetime | None = None  # the heartbeat's date in the row, kept only if it makes no sense


@dataclass(frozen=True, slots=True)
class Flow:
    """Proof work only, of the kinds asked for."""

    arrivals: tuple[int, ...] = ()  # distinct tasks posted in each BUCKET back from now, newest first
    done_15m: int = 0
    done_1h: int = 0
    running: int = 0  # owned by a live node
    waiting: Mapping[str, int] = field(default_factory=dict)  # task name: unowned, or with a dead owner
    oldest_waiting: datetime | None = None  # when the oldest of those was posted
    # task name: own sectors that await this proof in the pipeline tables, beyond the tasks that exist for them
    hidden: Mapping[str, int] = field(default_factory=dict)
    own_1h: int = field(default=0, compare=False)  # of done_1h, those that were not market work
    stuck: Mapping[str, int] = field(default_factory=dict)  # task name: own sectors that have used up their attempts


@dataclass(frozen=True, slots=True)
class Market:
    enabled: bool = False
    waiting: int = 0  # queue rows not computed whose task is missing or unowned
    unsubmitted: int = 0  # queue rows not yet submitted, computed or not
    wallet: str = field(default="", compare=False)
    ask: int | None = field(default=None, compare=False)  # attoFIL per unit; None if it is not a number
    submitted_1h: int = field(default=0, compare=False)  # how many of the jobs obtained in the last hour were submitted
    challenges_1h: int = field(default=0, compare=False)  # how many of those were unpaid challenges


@dataclass(frozen=True, slots=True)
class Queued:
    """A task with no live owner, or an own sector that has no task yet."""

    name: str  # unique, and fit to show
    task: str
    posted: datetime | None = None  # None for a sector
    mark: str = ""  # changes whenever the task is claimed or tried


@dataclass(frozen=True, slots=True)
class Reading:
    at: datetime
    flow: Flow
    workers: tuple[Worker, ...] = ()
    market: Market = Market()
    queue: tuple[Queued, ...] = field(default=(), compare=False)  # what `flow` counts as waiting or hidden


@dataclass(frozen=True, slots=True)
class Attempt:
    """One history row. `start` and `end` are by the worker's clock."""

    id: int
    task_id: int
    task: str
    address: str
    start: datetime
    end: datetime
    ok: bool
    error: str = ""
    blame: Blame | None = None  # None for a success or a preemption
    cause: str = ""  # the known phrase that decided the blame; the same for the same kind of error
