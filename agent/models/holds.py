"""Where the model departs from the plan, and what that costs."""

from datetime import datetime

from django.db import models

from fleet import clock
from fleet.models.fields import moment


class HoldQuerySet(models.QuerySet["Hold"]):
    def in_force(self, now: datetime) -> "HoldQuerySet":
        return self.filter(ended_at=None, until__gt=now)


class Hold(models.Model):
    """The model's request to leave a step of the plan undone, because of an operator's words."""

    step = models.CharField(max_length=40, help_text="grow, or remove instance N.")
    entry = models.CharField(max_length=40, help_text="The operator's directive, note or message.")
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField()
    until = models.DateTimeField(db_index=True)
    ended_at = moment(help_text="If it ended sooner: it was renewed or lifted, or its entry ended.")
    lifted_by = models.CharField(max_length=150, blank=True)
    dph = models.FloatField("$/h", default=0, help_text="What taking the step would save now.")
    dollars = models.FloatField(default=0, help_text="With the holds that it renews.")
    waited_hours = models.FloatField(default=0, help_text="How long it has left work waiting, likewise.")

    objects = HoldQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"hold {self.pk}"


class Detour(models.Model):
    """An estimate of what the model's choices cost in one clock hour, beyond the plan's."""

    hour = models.DateTimeField()
    cause = models.CharField(max_length=40)
    dollars = models.FloatField(default=0)

    class Meta:
        ordering = ["-hour"]
        constraints = [models.UniqueConstraint(fields=["hour", "cause"], name="one_detour")]

    def __str__(self) -> str:
        return f"{clock.shown(self.hour)}, {self.cause}"
