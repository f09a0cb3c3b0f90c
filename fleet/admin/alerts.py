"""Alerts. Saving one acknowledges it, with its feedback."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.text import Truncator

from fleet import clock
from fleet.admin.base import EXCERPT_LENGTH
from fleet.admin.bulk import Question, bulk
from fleet.admin.current import current
from fleet.admin.edited import EditedAdmin
from fleet.admin.served import ServedAdmin
from fleet.models import Alert
from fleet.models.access import digest
from fleet.operator import alerts
from fleet.operator.input_checks import AGENT
from fleet.views.questions import check_version

SNOOZE_HOURS = 8


class Feedback(Question):
    feedback = forms.CharField(
        required=False,
        max_length=alerts.FEEDBACK_LIMIT,
        widget=forms.Textarea({"rows": 3}),
        help_text="Optional. The agent hears it, and it is kept as one directive.",
    )


class AlertForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        widgets = {"feedback": forms.Textarea({"rows": 3})}
        help_texts = {"feedback": "Saving acknowledges the alert. Feedback is optional, and is kept as a directive."}


def _acknowledge(chosen: list[Alert], author: str, typed: dict[str, Any]) -> str:
    return alerts.acknowledge_together(chosen, author, clock.now(), typed["feedback"])


def _snooze(alert: Alert, author: str, typed: dict[str, Any]) -> str:
    alerts.snooze(alert, author, clock.now(), timedelta(hours=SNOOZE_HOURS))
    return "Snoozed."


@admin.register(Alert)
class AlertAdmin(EditedAdmin, ServedAdmin):
    form = AlertForm
    editable = ("feedback",)
    actions = (
        bulk("acknowledge", "Acknowledge", _acknowledge, Feedback, together=True, describe=lambda alert: alert.text),
        bulk("snooze", f"Snooze for {SNOOZE_HOURS} hours", _snooze),
    )
    fields = (
        *("text", "severity", "feedback", "created_at", "seen_at", "count", "resolved_at"),
        *("acknowledged_at", "acknowledged_by", "snoozed_until", "snoozed_by", "source", "key"),
    )
    list_display = ("about", "severity", "state", "created_at", "seen_at")
    list_filter = (
        current(
            attention=("Needing attention", lambda rows, now: rows.needing_attention(now)),
            open=("Open", lambda rows, now: rows.open()),
        ),
        *("severity", "source"),
    )
    labels = {"created_at": "raised", "seen_at": "last seen", "count": "times seen"}
    search_fields = ("key", "text", "feedback")

    @admin.display(description="alert")
    def about(self, alert: Alert) -> str:
        return Truncator("The agent says: " * (alert.source == AGENT) + alert.text).chars(EXCERPT_LENGTH)

    def state(self, alert: Alert) -> str:
        if alert.resolved_at:
            return "resolved"
        if alert.acknowledged_at:
            return f"acknowledged by {alert.acknowledged_by}"
        if alert.snoozed_until and alert.snoozed_until > clock.now():
            return f"snoozed by {alert.snoozed_by} until {clock.shown(alert.snoozed_until)}"
        return "needs attention"

    def title_of(self, alert: Alert) -> str:
        return f"Alert {alert.pk}"

    def version_of(self, alert: Alert) -> str:
        return digest(alert.feedback)

    def serve(self, request: HttpRequest, row: Alert, typed: dict[str, Any]) -> Alert:
        feedback = typed["feedback"] if typed["feedback"].strip() else row.feedback
        check_version(request, self.version_of(row), "the feedback", row.acknowledged_by, row.feedback, feedback)
        if row.acknowledged_at and feedback == row.feedback:
            stays = " Its feedback stays. To withdraw that, retire its directive." * (feedback != typed["feedback"])
            messages.info(request, f"Nothing was changed: {row.acknowledged_by} had already acknowledged it.{stays}")
        else:
            receipt = _acknowledge([row], request.user.get_username(), {"feedback": feedback})
            stays = " It stays open until its cause ends, but no longer asks for attention." * (not row.resolved_at)
            messages.success(request, f"Alert {row.pk}: {receipt}{stays}")
        return row

    def console_path(self, alert: Alert) -> str:
        return "/activity/alerts"
