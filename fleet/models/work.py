"""What we have seen of Curio: its nodes, and their recent attempts."""

from django.db import models

from curio.types import Blame
from fleet.models.fields import choices
from fleet.models.instances import Instance
from fleet.models.machines import Believed


class Worker(Believed):
    """A Curio node, ours or not. Only other nodes keep evidence here, since ours keep it in their machine's record."""

    address = models.CharField(max_length=300, unique=True)
    curio_id = models.IntegerField(null=True, blank=True, help_text="Empty once Curio has deleted its row.")
    name = models.CharField(max_length=300, blank=True)
    version = models.CharField(max_length=100, blank=True)
    tasks = models.JSONField(null=True, blank=True)
    cordoned = models.BooleanField(default=False)
    owned = models.JSONField(default=dict, blank=True)
    proof_ids = models.JSONField(default=list, blank=True)
    first_seen = models.DateTimeField()
    last_contact = models.DateTimeField()

    def __str__(self) -> str:
        return self.name or self.address


class Attempt(models.Model):
    """A row of Curio's history that has been counted. It is kept so that it is not counted twice."""

    id = models.BigIntegerField(primary_key=True)
    task_id = models.BigIntegerField()
    task = models.CharField(max_length=16)
    address = models.CharField(max_length=300)
    instance = models.ForeignKey(Instance, models.CASCADE, null=True, blank=True, db_index=False)
    start = models.DateTimeField(help_text="By the worker's clock.")
    end = models.DateTimeField(db_index=True, help_text="By the worker's clock.")
    at = models.DateTimeField(db_index=True, help_text="When it ended, as near as our own clock can tell.")
    ok = models.BooleanField()
    units = models.FloatField(default=1, help_text="Of work: a Snap proof is more than one.")
    error = models.TextField(blank=True)
    blame = models.CharField(max_length=12, choices=choices(Blame), blank=True)
    cause = models.CharField(max_length=100, blank=True)
    fault = models.BooleanField(default=False, help_text="Counted against the machine.")

    class Meta:
        indexes = [
            models.Index(fields=["address", "end"], name="attempt_by_worker"),
            models.Index(fields=["at"], condition=models.Q(ok=False), name="failed_attempts"),
        ]

    def __str__(self) -> str:
        return f"{self.task} {self.task_id}"
