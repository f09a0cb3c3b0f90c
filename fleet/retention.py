"""Drops what has outlived its use. Attempts, summaries, trends and offers are pruned where they are written."""

from datetime import UTC, datetime, timedelta

from django.contrib.sessions.backends.db import SessionStore
from django.db.models import Min
from django.db.models.functions import TruncHour

from fleet.models import Diagnosis, Notice, Sample, Status
from fleet.money import ledger
from fleet.operator import logs

EVERY_ROUND_TRIP_KEPT = timedelta(days=7)
HOURLY_ROUND_TRIP_KEPT = timedelta(days=90)
EVIDENCE_KEPT = timedelta(days=30)
NOTICES_KEPT = timedelta(days=30)
NO_EVIDENCE = f"Evidence is kept for {EVIDENCE_KEPT.days} days."


def keep_up(now: datetime) -> None:
    """Prune, once in each clock hour."""
    last = Status.get().pruned_at
    if last and ledger.hour_of(last) == ledger.hour_of(now):
        return
    logs.forget_old(now)
    _thin_round_trips(last, now)
    Diagnosis.objects.filter(created_at__lt=now - EVIDENCE_KEPT).exclude(evidence=NO_EVIDENCE).update(
        evidence=NO_EVIDENCE
    )
    Notice.objects.filter(alert__resolved_at__lt=now - NOTICES_KEPT, due_at=None).delete()
    SessionStore.clear_expired()
    Status.set(pruned_at=now)


def _thin_round_trips(last: datetime | None, now: datetime) -> None:
    trips = Sample.objects.filter(kind=Sample.Kind.ROUND_TRIP)
    trips.filter(at__lt=now - HOURLY_ROUND_TRIP_KEPT).delete()
    aged = trips.filter(at__lt=ledger.hour_of(now - EVERY_ROUND_TRIP_KEPT))
    if last:  # Earlier hours have already been thinned.
        aged = aged.filter(at__gte=ledger.hour_of(last - EVERY_ROUND_TRIP_KEPT))
    firsts = aged.values("record", hour=TruncHour("at", tzinfo=UTC)).annotate(first=Min("id")).values("first")
    aged.exclude(id__in=firsts).delete()
