"""One rental, from our intent to its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from operator import attrgetter
from uuid import uuid4
from zlib import crc32

from django.db import models

from fleet.models.fields import SavesChanges, choices, group, moment
from fleet.models.machines import Machine, Record
from fleet.rules.cluster import Restraint
from fleet.rules.lifecycle import ENDED, Cause, Event, Kind, Life, Phase, Stage, after
from fleet.rules.policy import COLOCATED, LAYOUTS
from fleet.rules.record import Config

ROUND_TRIPS = 3
UNTIMED_FACTS = ("suspect", "misses", "probe", "scout", "resumed", "gpu_taken", "remedies", "leaving", "cause", "was")


@dataclass(frozen=True, slots=True)
class Shown:
    """What Vast.ai last showed."""

    status: str = ""
    intended: str = ""
    message: str = ""
    ssh_command: str = ""
    mismatch: str = ""  # how it differs from the offer that we took
    claimed_dph: float | None = None  # a price above the agreed one
    claims: int = 0  # the listings in a row that have shown such a price
    risen_from: float | None = None  # the agreed price, while a rise that was borne out stands in its place
    ssh_routes: Sequence[tuple[str, int]] = ()
    specs: Mapping[str, float | str] = field(default_factory=dict)  # for /api/dashboard, by its names


@dataclass(frozen=True, slots=True)
class Report:
    """What its supervisor last reported."""

    progress: float | None = None
    round_trips: Sequence[float] = ()  # the last three, in ms
    curio_version: str = ""
    curio_running: bool | None = None
    refusal: str = ""  # why we do not let it start Curio
    problem: str = ""
    lacks: Sequence[str] = ()  # the programs that its image does not have
    params: Sequence[str] | None = None  # the sets of proof parameters that a dedicated rental holds
    snaps: int = 0  # the Snap proofs that its cuzk has finished, over all its runs
    snaps_this_run: int = 0


def new_uuid() -> str:
    return str(uuid4())


class InstanceQuerySet(models.QuerySet["Instance"]):
    def present(self) -> "InstanceQuerySet":
        return self.exclude(phase__in=ENDED)

    def ours(self) -> "InstanceQuerySet":
        return self.filter(ours=True)


class Instance(SavesChanges):
    vast_id = models.PositiveBigIntegerField("instance id", unique=True, null=True, blank=True)
    label = models.CharField(max_length=256, blank=True, db_index=True)
    ours = models.BooleanField(default=True, help_text="Other instances on the account are shown, and never touched.")
    pinned = models.BooleanField(default=False, help_text="It stays, unless a money limit leaves no other choice.")
    created_at = models.DateTimeField()
    end_reason = models.TextField(blank=True)

    # Its life, which only `advance` changes.
    phase = models.CharField(max_length=12, choices=choices(Phase), db_index=True)
    phase_since = models.DateTimeField()
    stage = models.CharField(max_length=12, choices=choices(Stage), default=Stage.LOADING.value)
    live_at = moment(help_text="When its worker first joined the cluster.")
    fed_since = moment()
    remedied_at = moment()
    drain_until = moment()
    ended_at = moment()
    facts = models.JSONField(default=dict, blank=True, help_text="Those of its phase that are not times.")

    machine = models.ForeignKey(Machine, models.PROTECT, related_name="instances", null=True, blank=True)
    record = models.ForeignKey(Record, models.PROTECT, related_name="instances", null=True, blank=True)
    offer_id = models.PositiveBigIntegerField(null=True, blank=True)
    gpu_name = models.CharField("GPU", max_length=100, blank=True)
    num_gpus = models.PositiveIntegerField("GPUs", default=1)
    image = models.CharField(max_length=1024, blank=True)
    layout = models.CharField(max_length=10, choices=[(name, name) for name in LAYOUTS], default=COLOCATED)
    dph = models.FloatField("$/h", default=0, help_text="While it runs, disk included.")
    disk_dph = models.FloatField("disk $/h", default=0)
    download_per_gb = models.FloatField("download $/GB", default=0)
    ends_at = moment(help_text="The end of its contract.")
    ends_sooner_since = moment(help_text="Vast.ai has shown an earlier end since then.")

    shown: Shown = group(Shown)
    shown_at = moment(help_text="When Vast.ai last showed it.")
    status_since = moment()
    message_since = moment(help_text="When Vast.ai's message last changed.")

    curio_address = models.CharField(max_length=300, unique=True, null=True, blank=True)
    token_hash = models.CharField(max_length=64, unique=True, null=True, editable=False)  # noqa: DJ001 (many have none)
    token_used = models.BooleanField(default=False, help_text="From then on, nobody speaks for it without its token.")
    pinned_until_mapped = models.BooleanField(default=False, help_text="Its pin came from adoption, not an operator.")
    heartbeat_at = moment()
    proved_at = moment()
    cordoned_at = moment()
    restraint = models.CharField(
        max_length=10, choices=choices(Restraint), blank=True, help_text="Why its node must take no task."
    )
    finishing = models.BooleanField(default=False, help_text="Its drain waits, uncordoned, for the market's last jobs.")
    held_since = moment(help_text="Since then, something that is not its fault has kept it from working.")
    freed_at = moment(help_text="When that last ended.")
    launch_failed_at = moment()
    doubts_image = models.BooleanField(default=False, help_text="It failed in a way that its image could cause.")

    uuid = models.CharField(max_length=64, unique=True, default=new_uuid, editable=False)
    runner_id = models.PositiveBigIntegerField(unique=True, null=True, blank=True)
    reports = models.BooleanField(default=False, help_text="It was told where to report.")
    registered_at = moment()
    param_done_at = moment()
    bench_done_at = moment()
    bench_rate = models.FloatField(null=True, blank=True)
    bench_passed = models.BooleanField(null=True, blank=True)
    min_rate = models.FloatField(default=0, help_text="The pass mark that its benchmark met or missed.")
    asked_rate = models.FloatField(default=0, help_text="A higher pass mark, asked for at its deploy.")
    report: Report = group(Report)
    report_at = moment()
    progress_at = moment()
    cuzk = models.JSONField(null=True, blank=True, help_text="cuzk's status, as last reported.")
    restarts = models.PositiveIntegerField(default=0, help_text="How often we have asked it to restart Curio.")

    proofs = models.PositiveBigIntegerField(default=0)
    snaps = models.PositiveBigIntegerField(default=0, help_text="Those of its proofs that count as Snap proofs.")
    errors = models.IntegerField(default=0, help_text="Failed attempts that were the machine's fault.")
    dollars = models.FloatField(default=0)
    bandwidth_dollars = models.FloatField(default=0)
    billed_to = moment()

    objects = InstanceQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"instance {self.vast_id}" if self.vast_id else self.label

    @property
    def config(self) -> Config:
        return Config(self.machine_id or 0, self.gpu_name, self.num_gpus)

    @property
    def cost_per_proof(self) -> float | None:
        return self.dollars / self.proofs if self.proofs else None

    @property
    def halted(self) -> bool:
        """Vast.ai shows it holding no GPU, and not about to."""
        return self.shown.intended == "stopped" and self.shown.status in ("exited", "stopped", "loading", "created", "")

    @property
    def report_port(self) -> int:
        """Where its link brings our routes, on a dedicated rental's loopback. It lies below the ephemeral ports."""
        return 20_000 + crc32(self.uuid.encode()) % 12_000

    @property
    def takes_no_task(self) -> bool:
        """Its node should be cordoned."""
        return (self.phase == Phase.DRAINING and not self.finishing) or bool(self.restraint)

    @property
    def stage_since(self) -> datetime | None:
        since: datetime | None = self.bench_done_at or self.param_done_at or self.registered_at
        return since

    @property
    def latency_ms(self) -> float | None:
        """One slow round trip is noise, so this is the best of three."""
        return min(trips) if len(trips := self.report.round_trips) >= ROUND_TRIPS else None

    @property
    def life(self) -> Life:
        facts = dict(self.facts)
        for name, enum in (("leaving", Kind), ("cause", Cause), ("was", Phase)):
            facts[name] = enum(facts[name]) if name in facts else None
        times = {"fed_since": self.fed_since, "remedied_at": self.remedied_at, "drain_until": self.drain_until}
        return Life(Phase(self.phase), self.phase_since, Stage(self.stage), self.live_at, **times, **facts)

    def advance(self, event: Event, now: datetime) -> bool:
        """Whether the event changed its phase. Call inside `locked()`, and save it afterwards."""
        before, life = self.phase, after(self.life, event, now)
        self.phase, self.phase_since, self.stage, self.live_at = life.phase, life.since, life.stage, life.live_at
        self.fed_since, self.remedied_at, self.drain_until = life.fed_since, life.remedied_at, life.drain_until
        self.facts = {name: value for name in UNTIMED_FACTS if (value := getattr(life, name))}
        self.ended_at = (self.ended_at or life.since) if life.phase in ENDED else None
        return life.phase != before

    def settle(self, kind: Kind, outcome: str, result: str, now: datetime) -> None:
        """Say how an action that was under way has turned out."""
        under_way = self.actions.filter(kind=kind, outcome__in=("unconfirmed", "draining"))
        under_way.update(outcome=outcome, result=result, vast_id=self.vast_id, updated_at=now)


# In release 0.1.0 these were fields, and programs may read them by those names.
for _group, _shape in (("shown", Shown), ("report", Report), ("life", Life)):
    for _field in fields(_shape):
        if not hasattr(Instance, _field.name):
            setattr(Instance, _field.name, property(attrgetter(f"{_group}.{_field.name}")))
