"""The policy, whose form shows the new plan before it saves; the monitor's status; and the leases."""

from typing import Any, Literal, get_args, get_origin

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from pydantic.fields import FieldInfo

from fleet.access.auth import is_operator
from fleet.admin.base import ReadOnlyAdmin
from fleet.gate import policy_changes
from fleet.gate.problems import PROBLEMS
from fleet.models import Halt, Lease, PolicyVersion, Status
from fleet.rules.policy import VERBATIM, Policy, PolicyError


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
        shown = self.current or Policy().model_copy(update=_unjudged(self.stored))
        super().__init__(data, initial={**shown.as_text(), "paused": shown.paused}, label_suffix="")
        self.fields.update({name: _field(name, info) for name, info in Policy.model_fields.items()})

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
        return [(name, before[name], after[name]) for name in self.changed_data if before[name] != after[name]]


def _unjudged(stored: dict[str, Any]) -> dict[str, Any]:
    """Each valid value as Policy would hold it, and each other as text for the operator to mend."""
    values = {}
    for name, value in stored.items():
        try:
            values[name] = getattr(Policy.of({name: value}), name)
        except PolicyError:
            values[name] = str(value)
    return values


def _field(name: str, info: FieldInfo) -> forms.Field:
    unit = info.json_schema_extra.get("unit") if isinstance(info.json_schema_extra, dict) else ""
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


@admin.register(PolicyVersion)
class PolicyAdmin(ReadOnlyAdmin):
    """History is read-only. Changing the policy adds a version."""

    list_display = ("created_at", "author", "changes")
    list_filter = ("author",)
    search_fields = ("changes", "author")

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


@admin.register(Halt)
class HaltAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "author", "at_once", "destroy", "until", "confirmed_at", "ended_at", "ended_by")
    search_fields = ("author", "ended_by")


@admin.register(Status)
class StatusAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "monitored_at", "cycled_at", "listed_at", "read_at", "listing_error")


@admin.register(Lease)
class LeaseAdmin(ReadOnlyAdmin):
    list_display = ("name", "holder", "expires_at")
