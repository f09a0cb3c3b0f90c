"""Machines outlive rentals, so what we learn hangs on them."""

from datetime import datetime
from typing import Any

from django.db import models
from pydantic import TypeAdapter

import vast
from fleet.models.access import digest
from fleet.models.fields import choices, moment
from fleet.rules import record as rules
from fleet.rules.state import Stance

_BELIEF = TypeAdapter(rules.Record)


class Machine(models.Model):
    id = models.PositiveBigIntegerField("machine id", primary_key=True)
    location = models.CharField(max_length=100, blank=True)
    stance = models.CharField(max_length=10, choices=choices(Stance), default=Stance.NEUTRAL.value)
    stance_reason = models.TextField(blank=True)
    stance_author = models.CharField(max_length=150, blank=True)
    stance_by_operator = models.BooleanField(default=False)
    stance_set_at = moment()
    stance_expires_at = moment()
    failures = models.PositiveIntegerField(default=0, help_text="Rentals that it ended by its own fault.")
    last_failure = models.TextField(blank=True)
    avoid_until = moment(help_text="The plan leaves it alone until then, because it failed us.")
    rejected_until = moment(help_text="Likewise, because an operator rejected a launch or a start on it.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"machine {self.id}"

    @property
    def stance_version(self) -> str:
        """It differs whenever what the stance form shows differs."""
        return digest(f"{self.stance} {self.stance_expires_at} {self.stance_reason}")

    @property
    def stance_setter(self) -> str:
        return self.stance_author if self.stance_by_operator else "The agent"

    def stance_at(self, now: datetime) -> Stance:
        expired = self.stance_expires_at and self.stance_expires_at <= now
        return Stance.NEUTRAL if expired else Stance(self.stance)


class Believed(models.Model):
    """A row that holds the rules' faded evidence."""

    evidence = models.JSONField(default=dict, blank=True)

    class Meta:
        abstract = True

    @property
    def belief(self) -> rules.Record:
        return parse_belief(self.evidence)

    @belief.setter
    def belief(self, belief: rules.Record) -> None:
        self.evidence = _BELIEF.dump_python(belief, mode="json")


def parse_belief(evidence: object) -> rules.Record:
    return _BELIEF.validate_python(evidence)


class Record(Believed):
    """What a machine has really delivered in one GPU configuration, over all its rentals."""

    machine = models.ForeignKey(Machine, models.PROTECT, related_name="records")
    gpu_name = models.CharField("GPU", max_length=100)
    num_gpus = models.PositiveIntegerField("GPUs")
    proofs = models.PositiveBigIntegerField(default=0)
    errors = models.IntegerField(default=0, help_text="Failed attempts that were the machine's fault.")
    failures = models.JSONField(default=dict, blank=True, help_text="All failed attempts, by blame.")
    tasks = models.JSONField(default=dict, blank=True, help_text="Proofs, errors and busy hours, by task.")
    busy_hours = models.FloatField(default=0)
    measured = models.FloatField("proofs/h", null=True, blank=True, help_text="Over its latest busy hours.")
    boots = models.PositiveIntegerField(default=0)
    failed_boots = models.PositiveIntegerField(default=0)
    crashes = models.PositiveIntegerField(default=0)
    dollars = models.FloatField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["machine", "gpu_name", "num_gpus"], name="one_record")]

    def __str__(self) -> str:
        return f"machine {self.machine_id}, {self.num_gpus}× {self.gpu_name}"

    @classmethod
    def of(cls, config: rules.Config) -> "Record":
        Machine.objects.get_or_create(id=config.machine_id)
        return cls.objects.get_or_create(**config._asdict())[0]

    @property
    def config(self) -> rules.Config:
        return rules.Config(self.machine_id, self.gpu_name, self.num_gpus)

    @property
    def cost_per_proof(self) -> float | None:
        return self.dollars / self.proofs if self.proofs else None

    def save(self, *args: Any, **options: Any) -> None:
        self.measured = self.belief.measured  # A column, so that comparing machines need not parse every record.
        super().save(*args, **options)

    def tally(self, task: str, **amounts: float) -> None:
        totals = self.tasks.setdefault(task, {"proofs": 0, "errors": 0, "busy_hours": 0})
        for name, amount in amounts.items():
            totals[name] += amount
            setattr(self, name, getattr(self, name) + amount)


class Offer(models.Model):
    """A search result, kept for a while so that looking at offers costs no quota."""

    id = models.PositiveBigIntegerField("offer id", primary_key=True)
    machine_id = models.PositiveBigIntegerField()
    row = models.JSONField()
    disk_gb = models.PositiveIntegerField(help_text="The disk that its price includes.")
    seen_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"offer {self.id}"

    def typed(self) -> vast.Offer:
        return vast.parse_offer(self.row)


class Search(models.Model):
    """What an operator's query found, so that asking again costs no quota."""

    query = models.TextField()
    disk_gb = models.PositiveIntegerField()
    offer_ids = models.JSONField()
    at = models.DateTimeField()

    class Meta:
        verbose_name_plural = "searches"

    def __str__(self) -> str:
        return self.query
