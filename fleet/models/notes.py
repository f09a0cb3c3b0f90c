"""What operators and the agent write down, and whose word it is."""

from datetime import datetime, timedelta

from django.db import models

from fleet.models.access import digest
from fleet.models.fields import moment
from fleet.models.machines import Machine

AGENTS_NOTE_LASTS = timedelta(days=30)


class Entry(models.Model):
    """An edit never changes whose entry it is, so the agent's words cannot become an operator's."""

    text = models.TextField()
    author = models.CharField(max_length=150, help_text="From the credential.")
    by_operator = models.BooleanField()
    edited_by = models.CharField(max_length=150, blank=True, help_text="The operator who last changed it.")
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()

    class Meta:
        abstract = True

    @property
    def version(self) -> str:
        """It differs whenever what an editor shows differs. Only knowledge has an expiry."""
        return digest(f"{getattr(self, 'expires_at', None)} {self.text}")

    @property
    def whose(self) -> str:
        if self.by_operator:
            return "the operator's"
        return "the agent's, edited by an operator" if self.edited_by else "the agent's"


class NoteQuerySet(models.QuerySet["Note"]):
    def in_force(self, now: datetime) -> "NoteQuerySet":
        aged = models.Q(by_operator=False, imported=False, edited_by="", updated_at__lte=now - AGENTS_NOTE_LASTS)
        return self.filter(archived_at=None).exclude(aged)


class Note(Entry):
    """A remark on one machine."""

    machine = models.ForeignKey(Machine, models.PROTECT, related_name="notes")
    display_name = models.CharField(max_length=150, blank=True, help_text="How it was signed. It proves nothing.")
    count = models.PositiveIntegerField(default=1, help_text="How often the agent has written it.")
    imported = models.BooleanField(default=False, help_text="From the Go manager, which checked no author.")
    archived_at = moment()
    archived_by = models.CharField(max_length=150, blank=True)

    objects = NoteQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at", "-id"]

    def __str__(self) -> str:
        return f"note {self.pk}"

    @property
    def whose(self) -> str:
        return "imported, not the operator's" if self.imported and not self.by_operator else super().whose
