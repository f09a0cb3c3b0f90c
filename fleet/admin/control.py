"""The policy, whose form shows the new plan before it saves; the monitor's status; and the leases."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal, get_args, get_origin

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from pydantic.fields import FieldInfo

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin import policy_values
from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.current import current
from fleet.admin.policy_values import with_unit
from fleet.gate import policy_changes
from fleet.gate.problems import PROBLEMS
from fleet.models import Halt, Lease, Override, PolicyVersion, Status
from fleet.rules.policy import VERBATIM, Policy, PolicyError
from fleet.rules.policy_groups import GROUPS


class PolicyForm(forms.Form):
    """One field per setting. It passes on what was typed, and Policy alone judges it."""

    def __init__(self, data: Any = None) -> None:
        self.stored = policy_changes.known(stored := policy_changes.stored())
        self.current: Policy | None = None
        self.problem = ""
        try:
            self.current = Policy.of(stored)
        except PolicyError as error:
            self.problem = str(error)
        shown = self.current or policy_values.unjudged(self.stored)
        super().__init__(data, initial={**shown.as_text(), "paused": shown.paused}, label_suffix="")
        self.fields.update({name: _field(name, info) for name, info in Policy.model_fields.items()})

    def groups(self) -> list[tuple[str, list[tuple[forms.BoundField, Override | None]]]]:
        """Each group's fields, with the timed change that now holds each."""
        return [(title, [(self[name], self.timed.get(name)) for name in names]) for title, names in GROUPS.items()]

    @cached_property
    def timed(self) -> dict[str, Override]:
        """Of several that hold one setting, the latest is in force."""
        return {row.setting: row for row in Override.objects.filter(ended_at=None).order_by("id")}

    @property
    def changes(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}

    def clean(self) -> None:
        if not self.errors:
            try:
                self.policy = Policy.of(self.stored, self.changes)
            except PolicyError as error:
                for name, problem in error.problems.items():
                    self.add_error(name if name in self.fields else None, problem)

    def differences(self) -> list[tuple[str, str, str]]:
        before, after = self.current.as_text() if self.current else self.initial, self.policy.as_text()
        changed = [name for name in self.changed_data if before[name] != after[name]]
        return [(name, with_unit(name, before[name]), with_unit(name, after[name])) for name in changed]


def _field(name: str, info: FieldInfo) -> forms.Field:
    unit = policy_values.unit_of(name)
    options: dict[str, Any] = {
        "label": f"{name} ({unit})" if unit else name,
        "help_text": info.description,
        "required": False,
        "show_hidden_initial": True,  # So that a form left open does not undo someone else's pause.
    }
    if info.annotation is bool:
        return forms.BooleanField(**options)
    if get_origin(info.annotation) is Literal:
        return forms.ChoiceField(choices=[(choice, choice) for choice in get_args(info.annotation)], **options)
    return forms.CharField(widget=forms.TextInput({"class": "vLargeTextField"} if name in VERBATIM else {}), **options)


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
        context = {**self.admin_site.each_context(request), "title": "Policy", "opts": self.opts, "form": form}
        if form.is_valid():
            differences = form.differences()
            try:
                preview = policy_changes.preview(form.changes)
                # Save only what the operator has seen previewed.
                choices = {ascii(differences): form.changes}
                if instead := preview.effect.instead:
                    choices[ascii(instead.changes)] = instead.changes
                    context["gentler"] = ascii(instead.changes)
                if (chosen := request.POST.get("save", "")) in choices:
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
