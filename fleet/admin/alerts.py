"""Alerts. Saving one acknowledges it, with its feedback."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from fleet import alerts, clock
from fleet.admin.served import ServedAdmin
from fleet.models import Alert


@admin.register(Alert)
class AlertAdmin(ServedAdmin):
    editable = ("feedback",)
    actions = ("acknowledge", "snooze")
    list_display = ("key", "severity", "text", "count", "created_at", "acknowledged_by", "snoozed_until", "resolved_at")
    list_filter = (
        *("severity", "source"),
        *((name, admin.EmptyFieldListFilter) for name in ("resolved_at", "acknowledged_at")),
    )
    search_fields = ("key", "text", "feedback")

    def serve(self, request: HttpRequest, row: Alert, typed: dict[str, Any]) -> Alert:
        alert = alerts.acknowledge(row, request.user.get_username(), clock.now(), typed["feedback"])
        self.message_user(request, alert.receipt)
        return alert

    @admin.action(description="Acknowledge", permissions=["change"])
    def acknowledge(self, request: HttpRequest, chosen: QuerySet[Alert]) -> None:
        for alert in chosen:
            alerts.acknowledge(alert, request.user.get_username(), clock.now())

    @admin.action(description="Snooze for 8 hours", permissions=["change"])
    def snooze(self, request: HttpRequest, chosen: QuerySet[Alert]) -> None:
        for alert in chosen.filter(resolved_at=None):
            alerts.snooze(alert, request.user.get_username(), clock.now(), timedelta(hours=8))
