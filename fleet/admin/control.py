"""The policy and API tokens."""

from typing import Any, Literal, get_args, get_origin

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from pydantic.fields import FieldInfo

from fleet.admin.base import PartlyEditableAdmin, ReadOnlyAdmin, is_operator
from fleet.models import Override, PolicyVersion, Token, change_policy, current_policy
from fleet.rules.policy import VERBATIM, Policy, PolicyError


class PolicyForm(forms.Form):
    """One field per setting. It passes on what was typed, and Policy alone judges it."""

    def __init__(self, policy: Policy, data: Any = None) -> None:
        super().__init__(data, initial={**policy.as_text(), "paused": policy.paused}, label_suffix="")
        self.fields.update({name: _field(name, info) for name, info in Policy.model_fields.items()})

    def save(self, author: str) -> bool:
        if not self.is_valid():
            return False
        try:
            change_policy({name: self.cleaned_data[name] for name in self.changed_data}, author)
        except PolicyError as error:
            for name, problem in error.problems.items():
                self.add_error(name if name in self.fields else None, problem)
        return not self.errors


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
        form = PolicyForm(current_policy(), request.POST or None)
        if form.save(request.user.get_username()):
            self.message_user(request, "The policy is saved." if form.has_changed() else "Nothing was changed.")
            return redirect("admin:fleet_policyversion_changelist")
        context = {**self.admin_site.each_context(request), "title": "Policy", "form": form}
        return render(request, "admin/fleet/policy.html", context)


@admin.register(Override)
class OverrideAdmin(ReadOnlyAdmin):
    list_display = ("setting", "value", "before", "author", "expires_at", "ended_at")
    list_filter = ("setting", ("ended_at", admin.EmptyFieldListFilter))
    search_fields = ("setting", "value", "author")


@admin.register(Token)
class TokenAdmin(PartlyEditableAdmin):
    editable = ("expires_at", "revoked_at")
    list_display = ("name", "role", "created_at", "expires_at", "revoked_at")
    list_filter = ("role", ("revoked_at", admin.EmptyFieldListFilter))
    search_fields = ("name",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("name", "role", *self.editable) if obj else ("name", "role", "expires_at")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return super().get_readonly_fields(request, obj) if obj else []

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            super().save_model(request, obj, form, change)
        else:
            obj.secret = obj.mint()

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        # Not a message, which would be stored in a cookie or the session.
        context = {**self.admin_site.each_context(request), "title": f"Token for {obj.name}", "secret": obj.secret}
        return render(request, "admin/fleet/token.html", context)
