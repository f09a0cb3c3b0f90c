"""The policy, which shows the new plan before it saves a change; halts; the monitor's status; and the leases."""

from datetime import datetime
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin import policy_values
from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.current import current
from fleet.admin.policy_form import PolicyForm
from fleet.gate import policy_changes
from fleet.gate.problems import PROBLEMS
from fleet.models import Halt, Lease, PolicyVersion, Status
from fleet.rules.policy import Policy


class Setting(admin.SimpleListFilter):
    title = parameter_name = "setting"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in sorted(Policy.model_fields)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[PolicyVersion]) -> QuerySet[PolicyVersion]:
        name = self.value()
        return (
            queryset.filter(Q(changes__startswith=f"{name}=") | Q(changes__contains=f" {name}=")) if name else queryset
        )


@admin.register(PolicyVersion)
class PolicyAdmin(ReadOnlyAdmin):
    """History is read-only. Changing the policy adds a version."""

    list_display = ("created_at", "what_changed", "author")
    list_filter = (Setting,)
    fields = readonly_fields = ("created_at", "author", "what_changed", "all_settings")
    labels = {"created_at": "when"}
    search_fields = ("changes", "author")

    def get_queryset(self, request: HttpRequest) -> QuerySet[PolicyVersion]:
        earlier = PolicyVersion.objects.filter(id__lt=OuterRef("id")).order_by("-id").values("values")[:1]
        versions: QuerySet[PolicyVersion] = super().get_queryset(request).annotate(previous=Subquery(earlier))
        return versions

    def what_changed(self, version: Any) -> str:
        changed = policy_values.differences(version.previous, version.values)
        return policy_values.old_and_new(changed) if changed else "No value changed."

    def all_settings(self, version: PolicyVersion) -> str:
        return policy_values.grouped(version.values)

    def title_of(self, version: PolicyVersion) -> str:
        return f"The policy from {clock.shown(version.created_at)}"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"latest": PolicyVersion.objects.first()})

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = PolicyForm(request.POST or None)
        context = {
            **self.admin_site.each_context(request),
            "title": "Change the policy",
            "opts": self.opts,
            "form": form,
        }
        if form.is_valid():
            differences, chosen = form.differences(), request.POST.get("save", "")
            if chosen and not differences and not form.problem:  # Save was pressed twice.
                self.message_user(request, "The policy already has these values.", messages.INFO)
                return redirect("admin:fleet_policyversion_changelist")
            try:
                preview = policy_changes.preview(form.changes)
                # Each button carries the changes that were previewed, so that no other change is saved.
                choices = {ascii(differences): form.changes}
                if instead := preview.effect.instead:
                    choices[ascii(instead.changes)] = instead.changes
                    context["gentler"] = ascii(instead.changes)
                if chosen in choices and not form.overtaken:
                    policy_changes.change(choices[chosen], request.user.get_username())
                    self.message_user(request, "The policy is saved.")
                    if instead and chosen == context["gentler"]:
                        self.message_user(request, instead.text)
                    return redirect("admin:fleet_policyversion_changelist")
                plans = [
                    ("The plan now", form.current, preview.before),
                    ("The plan after saving", form.policy, preview.after),
                ]
                context |= {
                    "differences": differences,
                    "previewed": ascii(differences),
                    "preview": preview,
                    "plans": plans,
                }
            except PROBLEMS as error:
                form.add_error(None, str(error))
        return render(request, "admin/fleet/policy.html", context)


def _in_force(rows: QuerySet[Halt], now: datetime) -> QuerySet[Halt]:
    return rows.filter(pk=halt.pk) if (halt := Halt.current(now)) else rows.none()


@admin.register(Halt)
class HaltAdmin(ReadOnlyAdmin):
    list_display = ("created_at", "author", "at_once", "destroy", "until", "confirmed_at", "ended_at", "ended_by")
    list_filter = (current(current=("In force", _in_force)),)
    labels = {
        "created_at": "halted",
        "confirmed_at": "billing stopped",
        "ended_at": "resumed",
        "ended_by": "resumed by",
    }
    search_fields = ("author", "ended_by")


@admin.register(Status)
class StatusAdmin(ReadOnlyAdmin):
    list_display = ("monitored_at", "cycled_at", "listed_at", "read_at", "listing_error")
    labels = {
        "monitored_at": "monitor last ran",
        "cycled_at": "cycle last ran",
        "listed_at": "Vast.ai last read",
        "read_at": "Curio last read",
        "listing_error": "error from Vast.ai",
    }


@admin.register(Lease)
class LeaseAdmin(ReadOnlyAdmin):
    list_display = ("name", "holder", "expires_at")
