"""Tells the operator that actions wait for a click."""

from datetime import datetime

from django.utils import timezone

from fleet.models import Action, Alert, locked, policy_to_show
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity
from fleet.rules.words import counted

ALERT = "approvals"  # its key, and its source


def keep(now: datetime) -> None:
    """One alert for all that wait. Once those have been dealt with, the next to wait are news again."""
    with locked():
        waiting = list(Action.waiting(now).order_by("id"))
        if not waiting:
            alerts.sync([], ALERT, now)
            return
        first = waiting[0]
        Alert.objects.open().filter(key=ALERT, seen_at__lt=first.created_at).update(resolved_at=now)
        expires = timezone.localtime(first.expires_at, policy_to_show().zone)
        text = (
            f"Waiting for your approval: {counted(len(waiting), 'action')}. "
            f"The first, to {first}, expires at {expires:%H:%M %Z}. {first.reason}"
        )
        alerts.raise_alert(Concern(ALERT, Severity.WARNING, text), ALERT, now, relapses=False)
