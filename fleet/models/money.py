"""What rentals cost."""

from django.db import models

from fleet.models.instances import Instance


class Spend(models.Model):
    """One instance's dollars in one clock hour."""

    instance = models.ForeignKey(Instance, models.PROTECT, related_name="spend")
    hour = models.DateTimeField(db_index=True)
    boot = models.FloatField(default=0)
    work = models.FloatField(default=0, help_text="GPU rent after the boot, whether proving or idle.")
    disk = models.FloatField(default=0)
    bandwidth = models.FloatField(default=0)
    busy = models.FloatField(default=0, help_text="The part of the GPU rent during which it was proving.")
    proofs = models.PositiveIntegerField(default=0)

    class Meta:
        verbose_name_plural = "ledger"
        constraints = [models.UniqueConstraint(fields=["instance", "hour"], name="one_row_an_hour")]

    def __str__(self) -> str:
        return f"{self.hour:%Y-%m-%d %H}:00"
