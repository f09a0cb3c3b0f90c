"""Everything that the rules may know, at one moment."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from curio.types import HEARTBEAT_FRESH
from fleet.rules.cluster import ALL_PARAMS_GB, IMAGE_GB, Cluster, Restraint
from fleet.rules.demand import Demand, DemandState
from fleet.rules.hardware import Experience, Hardware
from fleet.rules.lifecycle import Life, Phase
from fleet.rules.policy import COLOCATED, Build, Policy
from fleet.rules.record import PROOF_GB, Config, Record
from fleet.rules.sales import Sales
from fleet.rules.words import when
from vast import Offer

NO_RECORD, NO_BUILD = Record(), Build()
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
# An operator's mistake or a false figure may be put right within this time, so no sound instance is destroyed for a
# reason that is newer than this.
SECOND_THOUGHTS = timedelta(minutes=15)
LOOKS_AHEAD = timedelta(hours=24)
BORNE_OUT_AFTER = 3  # a higher price is believed once this many listings in a row show it


class Stance(StrEnum):
    PREFER = "prefer"
    NEUTRAL = "neutral"
    AVOID = "avoid"
    BLOCKED = "blocked"


class Verdict(StrEnum):
    HEALTHY = "healthy"
    BOOTING = "still_booting"
    MACHINE = "machine_at_fault"
    CLUSTER = "cluster_at_fault"
    UNCLEAR = "unclear"


@dataclass(frozen=True, slots=True)
class Diagnosed:
    verdict: Verdict
    borne_out: bool
    at: datetime


class Link(StrEnum):
    DOWN = "down"
    UP = "up"
    IMPOSTOR = "impostor"  # its host key is not the one that we pinned


class NodeState(NamedTuple):
    """A dedicated rental's link and Curio node, as `nodes` last saw them."""

    host: str
    link: Link = Link.DOWN
    linked_at: datetime | None = None
    answers: bool = False  # cuzk answers through the link
    trouble: str = ""  # what has gone wrong on our host


class HostState(NamedTuple):
    """A host of ours that runs `nodes`."""

    name: str
    alive: bool = True
    capacity: int = 0
    started_at: datetime = LONG_AGO
    problem: str = ""  # why it can start no node
    curio_version: str = ""


@dataclass(slots=True, eq=False)
class InstanceState:
    """One of our rentals. The rules never change it."""

    key: int
    id: int | None  # Vast.ai's, once known
    config: Config
    life: Life
    dph: float
    disk_dph: float = 0
    download_per_gb: float = 0
    created_at: datetime = LONG_AGO
    pinned: bool = False
    image: str = ""  # empty if we did not launch it
    layout: str = COLOCATED
    download_gb: float = IMAGE_GB + ALL_PARAMS_GB
    node: NodeState | None = None
    mapped: bool = True  # we know its address in Curio
    # As Vast.ai shows it.
    status: str = "running"
    intended: str = "running"
    status_since: datetime | None = None
    message: str = ""
    message_since: datetime | None = None
    mismatch: str = ""  # how it differs from the offer that we took
    claimed_dph: float | None = None  # a listed price above the agreed one; once confirmed, it is also `dph`
    agreed_dph: float = 0
    ends_at: datetime | None = None
    # As Curio shows it.
    heartbeat_at: datetime | None = None
    proved_at: datetime | None = None
    cordoned: bool = False
    finishing: bool = False  # it is draining, but stays uncordoned for the market's last jobs
    owned: int = 0  # the tasks that it holds, apart from bg: ones
    protected: bool = False  # it holds a task that must never be interrupted
    intake: bool = False  # it runs the whole cluster's market intake
    recent_proofs: int = 0
    recent_errors: int = 0  # tasks that failed in a way that a worker can cause
    recent_faults: int = 0  # those errors that were this machine's own fault
    recent_outside_errors: int = 0  # failures of the input or the cluster
    last_error: str = ""
    # As its worker reports it.
    reports: bool = False  # it was told where to report
    stage_since: datetime | None = None
    report_at: datetime | None = None  # our supervisor's last heartbeat; old images send none
    progress: float | None = None  # of the download, from 0 to 1
    progress_at: datetime | None = None  # when `progress` last grew
    bench_rate: float | None = None
    min_rate: float = 0
    bench_passed: bool | None = None
    latency_ms: float | None = None  # the best of its last three round trips
    refusal: str = ""  # why we do not let it start Curio
    curio_running: bool | None = None
    curio_version: str = ""
    lacks: tuple[str, ...] = ()  # the programs that its image does not have
    # What we have tried.
    restraint: Restraint | None = None
    held_since: datetime | None = None  # since when something that is not its fault has kept it from working
    freed_at: datetime | None = None  # when it was last freed from such a hold
    cordoned_at: datetime | None = None
    diagnosis: Diagnosed | None = None  # the latest diagnosis, while it is fresh

    @property
    def phase(self) -> Phase:
        return self.life.phase

    @property
    def build(self) -> Build:
        return Build(self.image, self.layout)

    @property
    def name(self) -> str:
        return f"instance {self.id}" if self.id else f"the unconfirmed instance on machine {self.config.machine_id}"

    @property
    def overpriced(self) -> bool:
        return self.dph == self.claimed_dph

    @property
    def billing(self) -> float:
        """What the instance may cost per hour. Only a confirmed stop lowers that to the price of its disk."""
        return self.disk_dph if self.phase == Phase.STOPPED else self.dph

    @property
    def download(self) -> float:
        """What the traffic of a new boot would cost on its host."""
        return self.download_gb * self.download_per_gb

    def is_heard(self, now: datetime) -> bool:
        return self.heartbeat_at is not None and now - self.heartbeat_at <= HEARTBEAT_FRESH

    def is_live(self, now: datetime) -> bool:
        return self.phase == Phase.WORKING and self.is_heard(now)


class Rental(NamedTuple):
    """What we run, or mean to run, with its prices."""

    config: Config
    dph: float
    download_per_gb: float = 0
    hardware: Hardware | None = None  # set only for an offer, since an instance's hardware is in its record

    @classmethod
    def of(cls, rented: Offer | InstanceState) -> "Rental":
        if isinstance(rented, InstanceState):
            return cls(rented.config, rented.dph, rented.download_per_gb)
        config = Config(rented.machine_id, rented.gpu_name, rented.num_gpus)
        return cls(config, rented.dph, rented.download_per_gb, Hardware.of(rented))


class HaltState(NamedTuple):
    author: str
    at_once: bool = False
    destroy: bool = False


class Coming(NamedTuple):
    """The policy that the schedule will put in force."""

    at: datetime
    policy: Policy
    cause: str  # such as "scheduled change 3"
    begun: frozenset[str]  # the settings of the changes that begin then

    def __str__(self) -> str:
        return f"from {when(self.at, self.policy.zone)} ({self.cause})"


@dataclass(slots=True)
class FleetState:
    now: datetime
    policy: Policy
    demand: Demand
    read_at: datetime  # when `demand` was read from Curio
    instances: tuple[InstanceState, ...] = ()
    records: Mapping[Config, Record] = field(default_factory=dict)
    stances: Mapping[int, Stance] = field(default_factory=dict)
    avoided: Mapping[int, datetime] = field(default_factory=dict)  # machines that failed us, and when each ban ends
    rejected: Mapping[int, datetime] = field(default_factory=dict)  # machines that an operator rejected, and until when
    halt: HaltState | None = None
    resumed_at: datetime | None = None  # when the latest halt ended
    coming: tuple[Coming, ...] = ()  # within LOOKS_AHEAD, in order
    # The next three fields say what has changed within SECOND_THOUGHTS.
    replaced_policies: tuple[tuple[datetime, Policy], ...] = ()  # each with when it was replaced
    newly_blocked: Container[int] = ()
    was_busy: bool = False  # demand was active or stalled
    outlook: tuple[float, ...] = ()  # arrivals in each of the next 24 hours, if demand repeats from day to day
    other_rate: float = 0  # of live workers that are not ours
    other_sellers: bool = False  # some of them take market work
    awaiting: tuple[Rental, ...] = ()  # launches and starts that wait for approval
    # How many of the model's unplanned launches and starts wait for approval. They do not count as capacity, or they
    # would hold up growth.
    unplanned_awaiting: int = 0
    listing_error: str = ""  # why Vast.ai's list of instances cannot be trusted now
    listed_since: datetime | None = None  # since when every listing has been complete
    other_account: bool = False  # the API key belongs to another account than the fleet's
    unread: str = ""  # why a table of ours cannot be read; the rules then act as if Curio could not be read
    credit: float | None = None
    watching_since: datetime | None = None  # since when Proofherd has been up and able to hear reports
    hosts: Mapping[str, HostState] = field(default_factory=dict)
    cluster: Cluster = field(default_factory=Cluster)
    proven: Build = NO_BUILD  # the policy's build once it has proved; until then, the last build that did
    canary_failure: str = ""
    image_lacks: tuple[str, ...] = ()  # the programs that the policy's image lacks, as its latest rental found
    spent_24h: float = 0
    downloads_24h: float = 0  # the traffic that proofs do not explain, which is mostly boots
    departures: int = 0  # live workers sent away in the last 15 minutes
    failed_launches: int = 0  # in a row; each was on a different machine, since one that fails is not asked again
    launch_tried_at: datetime | None = None  # when a launch was last made, or last failed
    blind_since: datetime | None = None
    outage_since: datetime | None = None
    overfull_since: datetime | None = None  # since when the fleet would break a limit even if all of it were stopped
    probed: bool = False  # an instance has made way for a probe in this outage
    probe_at: datetime | None = None  # when the latest probe of this outage was sent
    starts: int = 0  # how many starts of parked instances were tried lately
    starts_missed: int = 0  # how many of those starts found the GPU taken
    market_seen_at: datetime | None = None  # when a worker last saw the market, or a scout was last sent
    sales: Sales = field(default_factory=Sales)
    learns: bool = True  # The benchmark turns this off, to measure what learning across machines is worth.
    _rates: dict[Config, float] = field(default_factory=dict, init=False, repr=False)
    _experience: Experience | None = field(default=None, init=False, repr=False)

    @property
    def broke(self) -> bool:
        return self.credit is not None and self.credit <= 0

    @property
    def blind(self) -> bool:
        return self.demand.state == DemandState.UNKNOWN

    def may_be_live(self, instance: InstanceState) -> bool:
        """Whether the worker may be live. No heartbeat shows while Curio cannot be read, so a running one counts.

        Otherwise the rules that protect live workers would lapse.
        """
        running = instance.phase == Phase.WORKING and instance.status == "running"
        return instance.is_live(self.now) or (self.blind and running)

    def record(self, config: Config) -> Record:
        return self.records.get(config, NO_RECORD)

    @property
    def experience(self) -> Experience:
        if self._experience is None:
            lessons = (record.lesson(config, self.now) for config, record in self.records.items() if self.learns)
            self._experience = Experience(self.policy.nominal_rates, filter(None, lessons))
        return self._experience

    def guessed_rate(self, config: Config, listed: Hardware | None = None) -> float:
        """The rate to expect from the machine's hardware alone."""
        return self.experience.guess(listed or self.record(config).hardware or Hardware(*config[1:])).rate

    def rate(self, config: Config, listed: Hardware | None = None) -> float:
        """Proofs per busy hour, for the kinds of proof that arrive now."""
        return self.unit_rate(config, listed) / self.demand.units

    def unit_rate(self, config: Config, listed: Hardware | None = None) -> float:
        """Units of work per busy hour. `listed` is an offer's hardware, for a machine that has no record yet."""
        if listed is None and config in self._rates:
            return self._rates[config]
        record = self.record(config)
        rate = record.rate(record.bench_rate or self.guessed_rate(config, listed), self.now, config.num_gpus)
        if listed is None:
            self._rates[config] = rate
        return rate

    def rate_of(self, instances: Iterable[InstanceState]) -> float:
        return sum(self.rate(instance.config) for instance in instances)

    def running_cost(self, instance: InstanceState) -> float:
        """Dollars per unit of work while the instance is busy. The boot is left out, since it is already paid for."""
        delivered = self.unit_rate(instance.config) * self.record(instance.config).trust(self.now)
        return instance.dph / delivered + PROOF_GB * instance.download_per_gb

    def stance(self, machine_id: int) -> Stance:
        return self.stances.get(machine_id, Stance.NEUTRAL)
