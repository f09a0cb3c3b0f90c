from datetime import datetime

from django.db import models

from fleet.models.fields import choices, moment
from fleet.rules.concerns import Severity


class AlertQuerySet(models.QuerySet["Alert"]):
    def open(self) -> "AlertQuerySet":
        return self.filter(resolved_at=None)

    def needing_attention(self, now: datetime) -> "AlertQuerySet":
        return self.open().filter(acknowledged_at=None).exclude(snoozed_until__gt=now)


class Alert(models.Model):
    """A problem that an operator should know of. An alert is not repeated while its cause lasts."""

    key = models.CharField("cause", max_length=100, db_index=True)
    source = models.CharField(max_length=20, help_text="What raised it, and will resolve it.")
    severity = models.CharField(max_length=10, choices=choices(Severity))
    text = models.TextField()
    count = models.PositiveIntegerField(default=1, help_text="How often the cause has been seen.")
    created_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    resolved_at = moment()
    acknowledged_at = moment()
    acknowledged_by = models.CharField(max_length=150, blank=True)
    feedback = models.TextField(blank=True, help_text="The latest. Each is also kept as knowledge.")
    snoozed_until = moment()
    snoozed_by = models.CharField(max_length=150, blank=True)
    known_severity = models.CharField(max_length=10, blank=True, help_text="When it was acknowledged or snoozed.")

    receipt = ""  # What `acknowledge` has to tell the operator. It is not stored.

    objects = AlertQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=models.Q(resolved_at=None), name="one_alert_per_cause")
        ]

    def __str__(self) -> str:
        return self.key

    def needs_attention(self, now: datetime) -> bool:
        return not (self.resolved_at or self.acknowledged_at or (self.snoozed_until and self.snoozed_until > now))
