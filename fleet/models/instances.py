"""One rental, from our intent to its end."""

from datetime import datetime
from uuid import uuid4

from django.db import models

from fleet.models.fields import SavesChanges, choices, moment
from fleet.models.machines import Machine, Record
from fleet.rules.record import Config
from fleet.rules.state import ENDED, Phase, Stage

ROUND_TRIPS = 3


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
    phase = models.CharField(max_length=12, choices=choices(Phase), db_index=True)
    phase_since = models.DateTimeField()
    created_at = models.DateTimeField()
    ended_at = moment()
    end_reason = models.TextField(blank=True)

    machine = models.ForeignKey(Machine, models.PROTECT, related_name="instances", null=True, blank=True)
    record = models.ForeignKey(Record, models.PROTECT, related_name="instances", null=True, blank=True)
    offer_id = models.PositiveBigIntegerField(null=True, blank=True)
    gpu_name = models.CharField("GPU", max_length=100, blank=True)
    num_gpus = models.PositiveIntegerField("GPUs", default=1)
    image = models.CharField(max_length=1024, blank=True)
    dph = models.FloatField("$/h", default=0, help_text="While it runs, disk included.")
    disk_dph = models.FloatField("disk $/h", default=0)
    download_per_gb = models.FloatField("download $/GB", default=0)
    ends_at = moment(help_text="The end of its contract.")

    status = models.CharField(max_length=40, blank=True, help_text="As Vast.ai shows it.")
    intended = models.CharField(max_length=40, blank=True)
    status_since = moment()
    message = models.TextField(blank=True)
    message_since = moment(help_text="When Vast.ai's message last changed.")
    mismatch = models.TextField(blank=True, help_text="How it differs from the offer that we took.")
    ssh_command = models.CharField(max_length=300, blank=True)
    shown_at = moment(help_text="When Vast.ai last showed it.")
    misses = models.PositiveIntegerField(default=0, help_text="Whole listings that lacked it, while unconfirmed.")

    curio_address = models.CharField(max_length=300, unique=True, null=True, blank=True)
    token_hash = models.CharField(max_length=64, unique=True, null=True, editable=False)  # noqa: DJ001 (many have none)
    token_used = models.BooleanField(default=False, help_text="From then on, nobody speaks for it without its token.")
    pinned_until_mapped = models.BooleanField(default=False, help_text="Its pin came from adoption, not an operator.")
    live_at = moment(help_text="When its worker first joined the cluster.")
    heartbeat_at = moment()
    proved_at = moment()
    fed_since = moment()
    launch_failed_at = moment()
    doubts_image = models.BooleanField(default=False, help_text="It failed in a way that its image could cause.")

    uuid = models.CharField(max_length=64, unique=True, default=new_uuid, editable=False)
    runner_id = models.PositiveBigIntegerField(unique=True, null=True, blank=True)
    reports = models.BooleanField(default=False, help_text="It was told where to report.")
    stage = models.CharField(max_length=12, choices=choices(Stage), default=Stage.LOADING.value)
    registered_at = moment()
    param_done_at = moment()
    bench_done_at = moment()
    bench_rate = models.FloatField(null=True, blank=True)
    bench_passed = models.BooleanField(null=True, blank=True)
    min_rate = models.FloatField(default=0, help_text="The pass mark that its benchmark met or missed.")
    asked_rate = models.FloatField(default=0, help_text="A higher pass mark, asked for at its deploy.")
    report_at = moment()
    progress = models.FloatField(null=True, blank=True)
    progress_at = moment()
    round_trips = models.JSONField(default=list, blank=True, help_text="The last three, in ms.")
    cuzk = models.JSONField(null=True, blank=True, help_text="cuzk's status, as last reported.")
    curio_version = models.CharField(max_length=100, blank=True)
    curio_running = models.BooleanField(null=True, blank=True)
    refusal = models.TextField(blank=True, help_text="Why we do not let it start Curio.")
    problem = models.TextField(blank=True, help_text="What its supervisor says is wrong.")
    restarts = models.PositiveIntegerField(default=0, help_text="How often we have asked it to restart Curio.")

    leaving = models.CharField(max_length=10, blank=True, help_text="What follows its drain: stop or destroy.")
    drain_until = moment()
    cordoned_at = moment()
    gpu_taken = models.BooleanField(default=False)
    probe = models.BooleanField(default=False)
    suspect = models.BooleanField(default=False)
    held = models.BooleanField(default=False)
    resumed = models.BooleanField(default=False)
    remedies = models.PositiveSmallIntegerField(default=0)
    remedied_at = moment()

    proofs = models.PositiveBigIntegerField(default=0)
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
        return self.intended == "stopped" and self.status in ("exited", "stopped", "loading", "created", "")

    @property
    def stage_since(self) -> datetime | None:
        since: datetime | None = self.bench_done_at or self.param_done_at or self.registered_at
        return since

    @property
    def latency_ms(self) -> float | None:
        """One slow round trip is noise, so this is the best of three."""
        return float(min(self.round_trips)) if len(self.round_trips) >= ROUND_TRIPS else None

    def enter(self, phase: Phase, now: datetime) -> None:
        self.phase, self.phase_since, self.fed_since = phase, now, None
        self.ended_at = now if phase in ENDED else None
