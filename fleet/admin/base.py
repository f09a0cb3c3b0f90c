"""Who may do what in the admin: staff look, operators change, and nobody deletes."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator

from fleet import clock
from fleet.access.auth import is_operator
from fleet.operator.input_checks import Invalid, to_come
from fleet.templatetags import figures

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin

EXCERPT_LENGTH = 200
MOMENT = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")


def future(moment: datetime | None) -> None:
    try:
        to_come(moment, clock.now())
    except Invalid as error:
        raise ValidationError(str(error)) from None


def column(name: str, title: str, show: Callable[[Any], str] = figures.dollars, sorts: bool = True) -> Any:
    return admin.display(description=title, ordering=name if sorts else None)(lambda row: show(getattr(row, name)))


def excerpt(name: str) -> Any:
    return column(name, name, lambda value: Truncator(str(value or "")).chars(EXCERPT_LENGTH), sorts=False)


def machine_link() -> Any:
    def link(key: int | None) -> str:
        return format_html('<a href="{}">{}</a>', reverse("admin:fleet_machine_change", args=[key]), key) if key else ""

    return column("machine_id", "machine", link)


class ReadOnlyAdmin(ModelAdmin):
    list_per_page = 50
    formfield_overrides = {models.DateTimeField: {"form_class": forms.DateTimeField, "widget": MOMENT}}

    def console_path(self, row: Any) -> str:
        """Where the console shows this row, if it does."""
        return ""

    def get_view_on_site_url(self, obj: Any = None) -> str | None:
        return self.console_path(obj) if obj else None

    def console(self, row: Any) -> str:
        path = self.console_path(row)
        return path and format_html('<a href="{}" aria-label="Open {} in the console">Open</a>', path, row)

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """A filter typed into the address must not reveal what the pages hide."""
        hidden = {"password", "hash", "token_hash", "uuid"} & set(lookup.split("__"))
        return not hidden and super().lookup_allowed(lookup, value, request)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_staff

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class PartlyEditableAdmin(ReadOnlyAdmin):
    """An operator may change the fields in `editable`. Only those are saved, since the monitor writes the others."""

    editable: tuple[str, ...] = ()

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return [field.name for field in self.opts.fields if field.editable and field.name not in self.editable]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.save(update_fields=form.changed_data)
