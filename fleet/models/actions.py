"""Every attempted change to the fleet: who asked, why, what the gate said, and what happened."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from django.db import models

from fleet import clock
from fleet.models.fields import choices, moment
from fleet.models.instances import Instance
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Cause, Kind


class Outcome(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    OBSERVED = "observed"
    AWAITING_APPROVAL = "awaiting_approval"
    DRAINING = "draining"
    UNCONFIRMED = "unconfirmed"
    FAILED = "failed"


class Summary(models.Model):
    """One version of fleet-performance.md. It is kept for as long as an action was decided on it."""

    text = models.TextField()
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "summaries"

    def __str__(self) -> str:
        return f"Summary of {clock.shown(self.created_at)}"


class Action(models.Model):
    created_at = models.DateTimeField(db_index=True)
    kind = models.CharField(max_length=10, choices=choices(Kind))
    actor = models.CharField(max_length=10, choices=choices(Actor))
    author = models.CharField(max_length=150, blank=True, help_text="The operator's or the model's name.")
    cause = models.CharField(max_length=12, choices=choices(Cause))
    reason = models.TextField()
    reasoning = models.TextField(blank=True, help_text="What the model said as it asked.")
    summary = models.ForeignKey(Summary, models.PROTECT, null=True, blank=True)
    follows = models.ManyToManyField("self", symmetrical=False, related_name="followed_by", blank=True)

    instance = models.ForeignKey(Instance, models.PROTECT, related_name="actions", null=True, blank=True)
    vast_id = models.PositiveBigIntegerField("instance id", null=True, blank=True)
    machine_id = models.PositiveBigIntegerField(null=True, blank=True, db_index=True)
    offer_id = models.PositiveBigIntegerField(null=True, blank=True)
    offer = models.JSONField(null=True, blank=True, help_text="The offer, while a launch waits for approval.")

    outcome = models.CharField(max_length=20, choices=choices(Outcome), db_index=True)
    rule = models.PositiveSmallIntegerField(null=True, blank=True, help_text="The gate's rule that refused.")
    verdict = models.TextField(blank=True)
    result = models.TextField(blank=True, help_text="What happened at Vast.ai.")
    departed_at = moment(db_index=True, help_text="When it sent a live worker away.")
    decided_by = models.CharField(max_length=150, blank=True, help_text="Who approved or rejected it.")
    withdrawn = models.BooleanField(default=False, help_text="Its reason went first. Its outcome is then refused.")
    expires_at = moment()
    count = models.PositiveIntegerField(default=1, help_text="How often it was asked for with this same outcome.")
    updated_at = models.DateTimeField(db_index=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["vast_id"], name="actions_by_instance_id")]

    def __str__(self) -> str:
        return f"{self.kind} {self.target}"

    @property
    def target(self) -> str:
        return f"instance {self.vast_id}" if self.vast_id else f"offer {self.offer_id}"

    @classmethod
    def waiting(cls, now: datetime) -> models.QuerySet["Action"]:
        """Those that an operator can still approve."""
        return cls.objects.filter(outcome=Outcome.AWAITING_APPROVAL, expires_at__gt=now)

    @staticmethod
    def withdraw(actions: models.QuerySet["Action"], because: str, now: datetime) -> None:
        ended = {"outcome": Outcome.REFUSED, "withdrawn": True, "offer": None, "departed_at": None}
        actions.update(**ended, result=f"Withdrawn, since {because}.", updated_at=now)

    @property
    def ending(self) -> str:
        """Its outcome, as people read it."""
        return "withdrawn" if self.withdrawn else self.outcome.replace("_", " ")

    def as_json(self) -> dict[str, Any]:
        always = {name: getattr(self, name) for name in ("id", "kind", "outcome", "reason", "actor", "verdict")}
        where_they_apply = {
            "rule": self.rule,
            "instance_id": self.vast_id,
            "offer_id": self.offer_id,
            "machine_id": self.machine_id,
            "result": self.result or None,
            "withdrawn": self.withdrawn or None,
        }
        return always | {name: value for name, value in where_they_apply.items() if value is not None}
