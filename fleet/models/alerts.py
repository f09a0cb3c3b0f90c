from django.db import models

from fleet.models.fields import choices, moment
from fleet.rules.concerns import Severity


class AlertQuerySet(models.QuerySet["Alert"]):
    def open(self) -> "AlertQuerySet":
        return self.filter(resolved_at=None)


class Alert(models.Model):
    """One cause that an operator should know of."""

    key = models.CharField("cause", max_length=100, db_index=True)
    source = models.CharField(max_length=20, help_text="What raised it, and will resolve it.")
    severity = models.CharField(max_length=10, choices=choices(Severity))
    text = models.TextField()
    count = models.PositiveIntegerField(default=1, help_text="How often the cause has been seen.")
    created_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    resolved_at = moment()

    objects = AlertQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["key"], condition=models.Q(resolved_at=None), name="one_alert_per_cause")
        ]

    def __str__(self) -> str:
        return self.key
