"""Changes of policy that begin or end by themselves. fleet.rules.timetable says what they do."""

from datetime import datetime

from django.db import models

from fleet.models.fields import moment
from fleet.rules import weekly
from fleet.rules.timetable import NEVER, Change, Layer


class ScheduledChange(models.Model):
    """Settings that begin and end together, once or every week."""

    values = models.JSONField(help_text="Each setting's value, as it would be typed.")
    starts_at = models.DateTimeField()
    ends_at = moment()
    weekly = models.CharField(max_length=100, blank=True, help_text="Its window, in the policy's time_zone.")
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField()
    proposed = models.BooleanField(default=False, help_text="The agent proposed it, so its filter only narrows.")
    form_key = models.CharField(max_length=64, blank=True, help_text="So that a form sent twice is saved once.")
    held_back = models.JSONField(default=list, blank=True, help_text="An operator's later pause or observe mode.")
    opened_at = moment(help_text="The start of the latest occurrence that came due.")
    closes_at = moment(help_text="The end of that occurrence.")
    open = models.BooleanField(default=False, help_text="That occurrence has not ended.")
    problem = models.TextField(blank=True, help_text="Why that occurrence was not applied, or not wholly.")
    cancelled_by = models.CharField(max_length=150, blank=True)
    finished_at = moment(db_index=True, help_text="From then on, it has nothing left to do.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"scheduled change {self.pk}"

    @property
    def change(self) -> Change:
        last = weekly.Span(self.opened_at, self.closes_at or NEVER) if self.opened_at else None
        window = weekly.parse(self.weekly) if self.weekly else None
        terms = (self.values, self.author, self.starts_at, self.ends_at, window, self.proposed, bool(self.cancelled_by))
        return Change(self.pk or 0, *terms, self.held_back, last, self.open, self.problem)

    def record(self, change: Change, finished_at: datetime | None) -> None:
        """Save how far it has come."""
        self.opened_at, end = change.last or (None, None)
        self.closes_at = None if end == NEVER else end
        self.open, self.problem, self.finished_at = change.open and not finished_at, change.problem, finished_at
        self.save()


class Override(models.Model):
    """One setting of a scheduled change, for one occurrence."""

    change = models.ForeignKey(ScheduledChange, models.PROTECT, null=True, blank=True, related_name="overrides")
    setting = models.CharField(max_length=40)
    value = models.TextField(help_text="For the agent's offer_filter, the conditions added.")
    before = models.TextField(blank=True, help_text="The value under it.")
    author = models.CharField(max_length=150)
    expires_at = moment()
    ended_at = moment(help_text="When it was undone, or an operator set that setting.")

    class Meta:
        ordering = ["-id"]
        verbose_name = "temporary policy change"

    def __str__(self) -> str:
        return f"{self.setting}: {self.value}"

    @property
    def layer(self) -> Layer:
        return Layer(self.change_id or 0, self.setting, self.value, self.before, self.pk)
