"""Raising and resolving alerts: one per cause."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Q

from fleet.models import Alert, locked
from fleet.models.fields import storable
from fleet.rules.concerns import Concern

# A cause that returns this soon is the same trouble, not news.
RELAPSE = timedelta(hours=1)
TEXT_LIMIT = 2000


def raise_alert(concern: Concern, source: str, now: datetime) -> Alert:
    with locked():
        recent = Alert.objects.filter(Q(resolved_at=None) | Q(resolved_at__gt=now - RELAPSE), key=concern.key)
        alert = recent.first() or Alert(key=concern.key, source=source, created_at=now, count=0)
        alert.severity, alert.text = concern.severity, storable(concern.text, TEXT_LIMIT)
        alert.count, alert.seen_at, alert.resolved_at = alert.count + 1, now, None
        alert.save()
    return alert


def sync(concerns: Iterable[Concern], source: str, now: datetime) -> None:
    """Make these the source's open alerts, and resolve its others."""
    keys = [raise_alert(concern, source, now).key for concern in concerns]
    Alert.objects.open().filter(source=source).exclude(key__in=keys).update(resolved_at=now)
