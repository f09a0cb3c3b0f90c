"""The operator's emergency stops, past and present."""

from datetime import datetime

from django.db import models

from fleet import clock
from fleet.models.fields import moment


class Halt(models.Model):
    created_at = models.DateTimeField()
    author = models.CharField(max_length=150)
    at_once = models.BooleanField(default=False, help_text="Workers are not drained first.")
    destroy = models.BooleanField(default=False, help_text="Instances are destroyed, and not only stopped.")
    until = moment(help_text="When it ends by itself.")
    confirmed_at = moment(help_text="When Vast.ai showed that no GPU of ours bills.")
    ended_at = moment(help_text="When an operator resumed.")
    ended_by = models.CharField(max_length=150, blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Halt of {clock.shown(self.created_at)}"

    def end(self, now: datetime) -> datetime | None:
        """When the halt ended, or None while it is in force."""
        end: datetime | None = self.ended_at or (self.until if self.until and self.until <= now else None)
        return end

    @classmethod
    def current(cls, now: datetime) -> "Halt | None":
        latest = cls.objects.first()
        return latest if latest and not latest.end(now) else None
