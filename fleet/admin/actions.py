"""Actions, and the summaries that they were decided on. An operator may decide on those that wait."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import ReadOnlyAdmin, machine_link
from fleet.admin.bulk import Question, Why, bulk
from fleet.admin.current import ALL, Current
from fleet.admin.exporting import Exporting
from fleet.admin.narrowing import Narrowing
from fleet.clients import connect
from fleet.gate import approvals, orders
from fleet.models import Action, Summary
from fleet.readouts import action_history
from fleet.templatetags.figures import dollars


def _approve(action: Action, author: str, typed: dict[str, Any]) -> orders.Answer:
    return orders.Answer.of(orders.approve(connect(), action, author))


def _reject(action: Action, author: str, typed: dict[str, Any]) -> str:
    return approvals.reject(action, author, typed["reason"], clock.now()).result


def _describe(action: Action) -> str:
    price = f" at {dollars(float(action.offer['dph_total']))}/h" if action.offer else ""
    return f"{action}{price}: {action.reason}"


class Lately(Current):
    views = {
        "recent": ("The last 7 days", lambda rows, now: rows.filter(updated_at__gt=now - timedelta(days=7))),
        "waiting": ("Awaiting approval", lambda rows, now: rows.filter(pk__in=Action.waiting(now))),
    }

    def value(self) -> str:
        """Like a search, a question about an instance, a machine or a time looks through every row."""
        asked = self.request.GET.keys()
        return ALL if asked & action_history.FILTERS and self.parameter_name not in asked else super().value()


class ActionsAsked(Narrowing):
    shortcuts_for = staticmethod(action_history.shortcuts)
    narrow = staticmethod(action_history.as_typed)
    example = "yesterday 18:00"


@admin.register(Action)
class ActionAdmin(Exporting):
    actions = (
        bulk("approve", "Approve", _approve, Question, "The gate judges each again.", gated=True, describe=_describe),
        bulk("reject", "Reject", _reject, Why, "The agent hears your reason.", describe=_describe),
    )
    list_display = (
        *("__str__", "created_at", "ended_as", "reason"),
        *("actor", "author", machine_link(), "verdict", "console"),
    )
    list_filter = (Lately, ActionsAsked, "outcome", "withdrawn", "kind", "actor", "cause")
    labels = {"created_at": "when"}
    search_fields = ("vast_id", "machine_id", "offer_id", "reason", "verdict", "author")

    @admin.display(description="outcome", ordering="outcome")
    def ended_as(self, action: Action) -> str:
        return action.ending

    def as_csv(self, rows: Any) -> HttpResponse:
        return action_history.as_csv(rows, timezone.get_current_timezone())

    def console_path(self, action: Action) -> str:
        return f"/activity/actions/{action.pk}"

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None and is_operator(request)  # The list's actions, and no row's form.


@admin.register(Summary)
class SummaryAdmin(ReadOnlyAdmin):
    list_display = ("__str__",)
    list_filter = ("created_at",)
    search_fields = ("text",)
