"""What the agent keeps between cycles, and the log of its model calls."""

from django.db import models

from fleet import clock
from fleet.models import Action, Summary
from fleet.models.fields import moment


class Cycle(models.Model):
    """A cycle that called the model. Quiet ones leave no row."""

    started_at = models.DateTimeField(db_index=True)
    model = models.TextField()
    news = models.TextField(help_text="Why the model was called.")
    summary = models.ForeignKey(Summary, models.SET_NULL, null=True, blank=True)
    model_calls = models.PositiveIntegerField(default=0)
    tool_calls = models.PositiveIntegerField(default=0)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    cost = models.FloatField("cost in $", null=True, blank=True, help_text="Empty if the model's price is not known.")
    answer = models.TextField(blank=True, help_text="The model's last words.")
    error = models.TextField(blank=True)
    actions = models.ManyToManyField(Action, related_name="cycles", blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Cycle of {clock.shown(self.started_at)}"


class Memory(models.Model):
    """What the agent remembers from one cycle to the next. The table has one row."""

    section = models.TextField(blank=True, help_text="The agent's own section of the summary.")
    section_at = moment()
    seen = models.JSONField(default=list, blank=True, help_text="What the model has been told, and is still true.")
    needs = models.JSONField(default=dict, blank=True, help_text="Since when it has left each of the plan's needs.")
    premiums = models.JSONField(default=dict, blank=True, help_text="$/h above the plan's choice, by instance.")
    told = models.JSONField(default=list, blank=True, help_text="What the accounts have already covered.")

    class Meta:
        verbose_name_plural = "memory"

    def __str__(self) -> str:
        return "The agent's memory"

    @classmethod
    def get(cls) -> "Memory":
        return cls.objects.get_or_create(pk=1)[0]
