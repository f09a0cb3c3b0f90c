"""What workers tell us, beyond their present state."""

from django.db import models

from fleet.models.instances import Instance
from fleet.models.machines import Record


class Sample(models.Model):
    """One dated measurement of a machine in one GPU configuration."""

    class Kind(models.TextChoices):
        BENCHMARK = "benchmark", "benchmark, proofs/h"
        ROUND_TRIP = "round_trip", "round trip, ms"

    record = models.ForeignKey(Record, models.PROTECT, related_name="samples", db_index=False)
    instance = models.ForeignKey(Instance, models.PROTECT, related_name="samples", null=True, blank=True)
    kind = models.CharField(max_length=10, choices=Kind)
    value = models.FloatField()
    at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["record", "kind", "at"], name="series")]

    def __str__(self) -> str:
        return f"{self.kind} {self.value:g}"


class LogLine(models.Model):
    """A line of a worker's log. A line with no instance is from Proofherd's own log."""

    instance = models.ForeignKey(Instance, models.CASCADE, related_name="log", null=True, blank=True, db_index=False)
    source = models.CharField(max_length=20)
    text = models.TextField()
    at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["instance", "id"], name="log_by_instance")]

    def __str__(self) -> str:
        return self.text[:80]
