"""Demand, capacity and rent over time, for the dashboard's charts."""

from datetime import UTC, datetime

from django.db import models

from fleet import clock
from fleet.rules.plan.outlook import SLOT


def slot_of(moment: datetime) -> int:
    return int(moment.timestamp() // SLOT.total_seconds())


def start_of(slot: int) -> datetime:
    return datetime.fromtimestamp(slot * SLOT.total_seconds(), UTC)


class Trend(models.Model):
    """What the monitor last saw in one slot. Rates are proofs an hour, and empty while Curio cannot be read."""

    slot = models.PositiveBigIntegerField(primary_key=True, help_text="Counts five minutes at a time from 1970.")
    arriving = models.FloatField(null=True, blank=True)
    done = models.FloatField(null=True, blank=True)
    live = models.FloatField(null=True, blank=True)
    booting = models.FloatField(null=True, blank=True)
    wanted = models.FloatField(null=True, blank=True)
    dph = models.FloatField("$/h")

    class Meta:
        ordering = ["-slot"]

    def __str__(self) -> str:
        return clock.shown(start_of(self.slot))
