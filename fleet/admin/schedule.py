"""Changes of policy that begin or end by themselves."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.bulk import Question, bulk
from fleet.admin.current import current
from fleet.models import Override, ScheduledChange
from fleet.operator import schedule
from fleet.views.schedule_form import ScheduleForm


def _cancel(row: ScheduledChange, author: str, typed: dict[str, Any]) -> str:
    return schedule.cancel(row, author, clock.now())


def _described(row: ScheduledChange) -> str:
    return f"{row}: {row.change.described(clock.now(), timezone.get_current_timezone())}"


@admin.register(ScheduledChange)
class ScheduleAdmin(ReadOnlyAdmin):
    """A change is never edited, since the policy's history names it. An operator cancels it and adds another."""

    actions = (bulk("cancel", "Cancel", _cancel, Question, "One that is in force ends at once.", describe=_described),)
    list_display = ("id", "settings", "state", "starts_at", "ends_at", "weekly", "author")
    list_display_links = ("id", "settings")
    list_filter = (
        current(current=("In force or to come", lambda rows, now: rows.filter(finished_at=None))),
        "proposed",
    )
    fields = readonly_fields = (*list_display[1:], "proposed", "created_at", "problem", "cancelled_by", "finished_at")
    labels = {"starts_at": "from", "ends_at": "until", "weekly": "every week", "proposed": "proposed by the agent"}
    search_fields = ("=id", "values", "weekly", "author")

    def get_queryset(self, request: HttpRequest) -> Any:
        return schedule.listed()

    def settings(self, row: ScheduledChange) -> str:
        return row.change.settings

    def state(self, row: ScheduledChange) -> str:
        return schedule.state(row)

    def console_path(self, row: ScheduledChange) -> str:
        return "" if row.finished_at else reverse("schedule", fragment=f"change-{row.pk}")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None and is_operator(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = ScheduleForm(request.POST or None)
        if receipt := form.save(request.user.get_username(), clock.now()):
            self.message_user(request, receipt)
            return redirect("admin:fleet_scheduledchange_changelist")
        context = {"title": "Add a scheduled change", "opts": self.opts, "zone": timezone.get_current_timezone_name()}
        return render(
            request, "admin/fleet/schedule.html", self.admin_site.each_context(request) | context | {"form": form}
        )


@admin.register(Override)
class OverrideAdmin(ReadOnlyAdmin):
    list_display = ("setting", "value", "before", "change", "author", "expires_at", "ended_at")
    list_filter = ("setting", ("ended_at", admin.EmptyFieldListFilter))
    list_select_related = ("change",)
    search_fields = ("setting", "value", "author")
