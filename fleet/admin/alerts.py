"""Alerts. Saving one acknowledges it, with its feedback."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from fleet import clock
from fleet.admin.bulk import Question, bulk
from fleet.admin.served import ServedAdmin
from fleet.models import Alert
from fleet.operator import alerts

SNOOZE_HOURS = 8


class Feedback(Question):
    feedback = forms.CharField(
        required=False,
        max_length=alerts.FEEDBACK_LIMIT,
        widget=forms.Textarea({"rows": 3}),
        help_text="Optional. The agent hears it, and it is kept as knowledge.",
    )


def _acknowledge(alert: Alert, author: str, typed: dict[str, Any]) -> str:
    return alerts.acknowledge(alert, author, clock.now(), typed["feedback"]).receipt


def _snooze(alert: Alert, author: str, typed: dict[str, Any]) -> str:
    alerts.snooze(alert, author, clock.now(), timedelta(hours=SNOOZE_HOURS))
    return "Snoozed."


@admin.register(Alert)
class AlertAdmin(ServedAdmin):
    editable = ("feedback",)
    actions = (
        bulk("acknowledge", "Acknowledge", _acknowledge, Feedback, describe=lambda alert: alert.text),
        bulk("snooze", f"Snooze for {SNOOZE_HOURS} hours", _snooze),
    )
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

    def console_path(self, alert: Alert) -> str:
        return "/activity/alerts"
