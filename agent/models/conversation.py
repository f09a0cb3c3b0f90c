"""The one conversation. Nothing in it is ever deleted."""

from enum import StrEnum

from django.db import models

from agent.models.cycles import Cycle
from fleet import clock
from fleet.models.fields import choices


class Voice(StrEnum):
    OPERATOR = "operator"
    ACCOUNT = "account"  # written by our code, for the model
    NOTICE = "notice"  # written by our code, for the operator
    MODEL = "model"
    TOOL = "tool"


class Message(models.Model):
    created_at = models.DateTimeField(db_index=True)
    voice = models.CharField(max_length=10, choices=choices(Voice), db_index=True)
    author = models.CharField(max_length=150, blank=True)
    text = models.TextField(blank=True)
    about = models.TextField(blank=True, help_text="The alert or action that an operator spoke of.")
    subject = models.TextField(blank=True, help_text="Its name alone.")
    calls = models.JSONField(default=list, blank=True, help_text="The tools that the model called.")
    call_id = models.TextField(blank=True, help_text="The call that a tool's result answers.")
    cycle = models.ForeignKey(Cycle, models.PROTECT, related_name="messages", null=True, blank=True)
    # Messages are ordered by place and not by id, since an operator may speak between a call and its result.
    place = models.PositiveBigIntegerField(
        null=True, blank=True, db_index=True, help_text="Its place in what the model reads. Empty until it is read."
    )
    answer = models.ForeignKey("self", models.PROTECT, related_name="answers", null=True, blank=True)
    silences = models.PositiveSmallIntegerField(default=0, help_text="The model's turns that left it unanswered.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Message {self.pk} ({self.voice})"

    @property
    def waiting(self) -> bool:
        return self.voice == Voice.OPERATOR and self.answer_id is None


class Compaction(models.Model):
    """What the model reads in place of the older messages. The newest is in force."""

    created_at = models.DateTimeField()
    through = models.PositiveBigIntegerField(help_text="The place of the last message that it stands for.")
    text = models.TextField("running summary", blank=True)
    operator_words = models.TextField(blank=True, help_text="Copied by code, whatever the running summary says.")
    error = models.TextField(blank=True, help_text="Why code made a digest in place of the model's summary.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Compaction of {clock.shown(self.created_at)}"
