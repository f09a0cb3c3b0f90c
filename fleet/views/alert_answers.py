"""An operator's answers to an alert."""

from datetime import timedelta

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from fleet import clock
from fleet.access.auth import who
from fleet.models import Alert
from fleet.operator import alerts
from fleet.operator.input_checks import Invalid
from fleet.views.replies import change

SNOOZES = {"0": "", "1": "an hour", "8": "8 hours", "24": "a day", "168": "a week"}


@change
def acknowledge(request: HttpRequest, alert_id: int) -> str:
    alert = get_object_or_404(Alert, pk=alert_id)
    return alerts.acknowledge_together([alert], who(request).name, clock.now(), request.POST.get("feedback", ""))


@change
def snooze(request: HttpRequest, alert_id: int) -> str:
    if (hours := request.POST.get("hours", "")) not in SNOOZES:
        raise Invalid(f"Snooze for one of these numbers of hours: {', '.join(SNOOZES)}.")
    alerts.snooze(get_object_or_404(Alert, pk=alert_id), who(request).name, clock.now(), timedelta(hours=int(hours)))
    return f"Snoozed for {SNOOZES[hours]}, unless it gets graver." if int(hours) else "No longer snoozed."
