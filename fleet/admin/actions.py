"""Actions, and the summaries that they were decided on. An operator may decide on those that wait."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import ReadOnlyAdmin, column
from fleet.admin.bulk import Question, Why, bulk
from fleet.clients import connect
from fleet.gate import approvals, orders
from fleet.models import Action, Summary
from fleet.templatetags.figures import dollars, when


def _approve(action: Action, author: str, typed: dict[str, Any]) -> orders.Answer:
    return orders.Answer.of(orders.approve(connect(), action, author))


def _reject(action: Action, author: str, typed: dict[str, Any]) -> str:
    return approvals.reject(action, author, typed["reason"], clock.now()).result


def _describe(action: Action) -> str:
    price = f" at {dollars(float(action.offer['dph_total']))}/h" if action.offer else ""
    return f"{action}{price}: {action.reason}"


@admin.register(Action)
class ActionAdmin(ReadOnlyAdmin):
    actions = (
        bulk("approve", "Approve", _approve, Question, "The gate judges each again.", gated=True, describe=_describe),
        bulk("reject", "Reject", _reject, Why, "The agent hears your reason.", describe=_describe),
    )
    list_display = (
        *("__str__", column("created_at", "when", when)),
        *("actor", "author", "ended_as", "reason", "verdict", "console"),
    )
    list_filter = ("outcome", "withdrawn", "kind", "actor", "cause", "created_at")
    search_fields = ("vast_id", "machine_id", "offer_id", "reason", "verdict", "author")

    @admin.display(description="outcome", ordering="outcome")
    def ended_as(self, action: Action) -> str:
        return action.ending

    def console_path(self, action: Action) -> str:
        return f"/activity/actions/{action.pk}"

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None and is_operator(request)  # The list's actions, and no row's form.


@admin.register(Summary)
class SummaryAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "created_at")
    list_filter = ("created_at",)
    search_fields = ("text",)
