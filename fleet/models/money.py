"""What rentals cost."""

from django.db import models

from fleet import clock
from fleet.models.fields import moment
from fleet.models.instances import Instance


class Spend(models.Model):
    """One instance's dollars in one clock hour. Triggers keep the sums that fleet.money.ledger_sums reads."""

    instance = models.ForeignKey(Instance, models.PROTECT, related_name="spend")
    hour = models.DateTimeField(db_index=True)
    boot = models.FloatField(default=0)
    work = models.FloatField(default=0, help_text="GPU rent after the boot, whether proving or idle.")
    disk = models.FloatField(default=0)
    bandwidth = models.FloatField(default=0)
    busy = models.FloatField(default=0, help_text="The part of the GPU rent during which it was proving.")
    corrected = models.FloatField(default=0, help_text="What Vast.ai's charges added to our estimate of the rent.")
    proofs = models.PositiveIntegerField(default=0)

    class Meta:
        verbose_name_plural = "ledger"
        constraints = [models.UniqueConstraint(fields=["instance", "hour"], name="one_row_an_hour")]

    def __str__(self) -> str:
        return clock.shown(self.hour)


class Bill(models.Model):
    """Vast.ai's running total for one instance on the account, ours or not."""

    vast_id = models.PositiveBigIntegerField("instance id", primary_key=True)
    total = models.FloatField(default=0)
    checked_at = moment(help_text="When the total was last believed.")
    others = models.FloatField(default=0, help_text="What we saw it charged while it was not ours.")
    before = models.JSONField(null=True, blank=True, help_text="Its charges before it was adopted, by kind.")
    metered = models.FloatField(default=0, help_text="The cost of the traffic last booked from the list of instances.")
    dispute = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Bill of instance {self.vast_id}"


class Balance(models.Model):
    """The credit, read once an hour. A statement runs from one of these to another."""

    at = models.DateTimeField(db_index=True)
    credit = models.FloatField()
    others = models.FloatField(help_text="All that other instances had spent by then.")
    booked = models.JSONField(help_text="Our dollars in that clock hour so far, by part.")

    def __str__(self) -> str:
        return clock.shown(self.at)


class TopUp(models.Model):
    at = models.DateTimeField(db_index=True)
    amount = models.FloatField()

    def __str__(self) -> str:
        return f"Top-up of {clock.shown(self.at)}"
