"""Standing words on the whole fleet, and proposals to enforce them."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from django.db import models

from agent.models.conversation import Message
from fleet.models import Alert, Override, ScheduledChange
from fleet.models.fields import choices, moment
from fleet.models.notes import Entry


class KnowledgeQuerySet(models.QuerySet["Knowledge"]):
    def current(self, now: datetime) -> "KnowledgeQuerySet":
        """In force, or waiting for room."""
        return self.filter(models.Q(expires_at=None) | models.Q(expires_at__gt=now), retired_at=None)

    def in_force(self, now: datetime) -> "KnowledgeQuerySet":
        return self.current(now).filter(waiting=False)


class Knowledge(Entry):
    """An operator's directive, or a lesson of the agent's."""

    expires_at = moment()
    alert = models.ForeignKey(Alert, models.SET_NULL, null=True, blank=True, related_name="knowledge")
    about = models.TextField(blank=True, help_text="How that alert began when the feedback was given.")
    waiting = models.BooleanField(default=False, help_text="Feedback that waits for room among the directives.")
    retired_at = moment()
    retired_by = models.CharField(max_length=150, blank=True)

    objects = KnowledgeQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "knowledge"

    def __str__(self) -> str:
        return f"{'directive' if self.by_operator else 'lesson'} {self.pk}"

    def state(self, now: datetime) -> str:
        if self.retired_at:
            return "retired"
        if self.expires_at and self.expires_at <= now:
            return "expired"
        return "waiting" if self.waiting else "in_force"


class Decision(StrEnum):
    PENDING = "pending"
    CONFIRMED = "confirmed"
    DECLINED = "declined"
    WITHDRAWN = "withdrawn"  # replaced, out of time, or its directive changed


class Proposal(models.Model):
    """The agent's way to carry out a directive or a message. It changes nothing until an operator confirms it."""

    directive = models.ForeignKey(Knowledge, models.PROTECT, related_name="proposals", null=True, blank=True)
    message = models.ForeignKey(Message, models.PROTECT, related_name="proposals", null=True, blank=True)
    setting = models.CharField(max_length=40, help_text="A setting of the policy, stance, or instance.")
    value = models.TextField()
    machine_id = models.PositiveBigIntegerField(null=True, blank=True)
    instance_id = models.PositiveBigIntegerField(null=True, blank=True)
    starts_at = moment(help_text="The change begins then, if not when it is confirmed.")
    weekly = models.CharField(max_length=100, blank=True, help_text="The change holds only in this weekly window.")
    expires_at = moment(help_text="The change ends then, or with its directive if that is sooner.")
    created_at = models.DateTimeField()
    decision = models.CharField(max_length=10, choices=choices(Decision), default=Decision.PENDING.value)
    decided_by = models.CharField(max_length=150, blank=True)
    decided_at = moment()
    change = models.TextField(help_text="In words, as of when it was proposed or confirmed.")
    facts = models.JSONField(default=dict, help_text="What `change` is worded from.")
    override = models.OneToOneField(Override, models.PROTECT, null=True, blank=True)
    scheduled = models.OneToOneField(ScheduledChange, models.PROTECT, null=True, blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"proposal {self.pk}"

    @property
    def ends_at(self) -> datetime | None:
        ends = (self.directive.expires_at, self.directive.retired_at) if self.directive else ()
        return min(filter(None, (self.expires_at, *ends)), default=None)

    @property
    def is_timed(self) -> bool:
        """It need not begin when it is confirmed."""
        return bool(self.starts_at or self.weekly)

    @property
    def timing(self) -> dict[str, Any]:
        return {"starts_at": self.starts_at, "ends_at": self.ends_at, "weekly": self.weekly}

    @property
    def source(self) -> Knowledge | Message:
        """The operator's words that it rests on."""
        source = self.directive or self.message
        assert source
        return source

    @property
    def about(self) -> str:
        return f"directive {self.directive_id}" if self.directive_id else f"message {self.message_id}"
