"""Alerts, and an operator's answer to them."""

from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Path, Router, Schema
from ninja.pagination import paginate
from pydantic import Field

from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Body, Id, Pages, Wary
from fleet.models import Alert
from fleet.operator import alerts
from fleet.rules.concerns import Severity

router = Router(tags=["agent"])


class AckIn(Wary):
    feedback: str | None = Field(None, max_length=alerts.FEEDBACK_LIMIT)


class SnoozeIn(Body, Wary):
    hours: float = Field(1, ge=0, le=alerts.LONGEST_SNOOZE / timedelta(hours=1), description="0 wakes it.")


class AlertOut(Schema):
    id: int
    key: str
    source: str
    severity: Severity
    text: str
    count: int
    created_at: datetime
    seen_at: datetime
    resolved_at: datetime | None
    acknowledged_at: datetime | None
    acknowledged_by: str
    feedback: str
    snoozed_until: datetime | None
    snoozed_by: str


class AckOut(AlertOut):
    message: str = Field(validation_alias="receipt")


@router.get("/agent/alerts", response=list[AlertOut])
@paginate(Pages)
def list_alerts(request: HttpRequest, open: bool | None = None, needs_attention: bool = False) -> QuerySet[Alert]:
    """Newest first, resolved ones included. `needs_attention` keeps the open that nobody acknowledged or snoozed."""
    found = Alert.objects.needing_attention(clock.now()) if needs_attention else Alert.objects.all()
    return found if open is None else found.filter(resolved_at__isnull=open)


@router.post("/agent/alerts/{alert_id}/ack", response=AckOut)
def acknowledge(request: HttpRequest, alert_id: Path[Id], body: AckIn = AckIn()) -> Alert:  # noqa: B008
    """Feedback becomes a directive, and a message to the agent. `message` says if it must wait for room."""
    alert = get_object_or_404(Alert, pk=alert_id)
    return alerts.acknowledge(alert, who(request).name, clock.now(), body.feedback or "")


@router.post("/agent/alerts/{alert_id}/snooze", response=AlertOut)
def snooze(request: HttpRequest, alert_id: Path[Id], body: SnoozeIn = SnoozeIn()) -> Alert:  # noqa: B008
    alert = get_object_or_404(Alert, pk=alert_id)
    return alerts.snooze(alert, who(request).name, clock.now(), timedelta(hours=body.hours))
