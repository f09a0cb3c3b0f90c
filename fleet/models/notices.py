from django.db import models

from fleet.models.alerts import Alert
from fleet.models.fields import choices, moment
from fleet.rules.concerns import Severity


class Notice(models.Model):
    """What one target has been told of one alert, and when its next message is due."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="notices")
    target = models.CharField(max_length=60, help_text="Its scheme and a fingerprint. The URL itself is a secret.")
    severity = models.CharField(max_length=10, choices=choices(Severity), help_text="The gravest owed so far.")
    due_at = moment(db_index=True, help_text="The next attempt. Empty when nothing is owed.")
    failures = models.PositiveIntegerField(default=0, help_text="Attempts that failed, in a row.")
    delivered_at = moment()

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["alert", "target"], name="one_notice_per_target")]

    def __str__(self) -> str:
        return f"alert {self.alert_id} to {self.target}"
