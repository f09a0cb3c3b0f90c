"""Who may do what in the admin: staff look, operators change, and nobody deletes."""

import re
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import ValidationError
from django.db import models
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator, capfirst

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin import words
from fleet.admin.current import Current
from fleet.admin.readable import Show, money, readable
from fleet.operator.input_checks import Invalid, to_come
from fleet.templatetags import figures

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin

EXCERPT_LENGTH = 200
NAMED_ID = re.compile(r"\b(?:instance|machine|offer)\s*#?(?=\d)|(?<!\S)#(?=\d)", re.IGNORECASE)
MOMENT = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")


def future(moment: datetime | None) -> None:
    try:
        to_come(moment, clock.now())
    except Invalid as error:
        raise ValidationError(str(error)) from None


def column(name: str, title: str, show: Show = money, sorts: bool = True) -> Any:
    def cell(row: Any) -> str:
        value = getattr(row, name)
        return figures.NOTHING if value is None else show(value)

    cell.__name__ = name
    return admin.display(cell, description=title, ordering=name if sorts else None)


def excerpt(name: str) -> Any:
    return column(name, name, lambda value: Truncator(str(value or "")).chars(EXCERPT_LENGTH), sorts=False)


def machine_link() -> Any:
    def link(key: int | None) -> str:
        return format_html('<a href="{}">{}</a>', reverse("admin:fleet_machine_change", args=[key]), key) if key else ""

    return column("machine_id", "machine", link)


class ReadableList(ChangeList):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        shown = {entry: readable(entry, self.model_admin) for entry in self.list_display}
        self.list_display = list(shown.values())
        self.list_display_links = self.list_display_links and [shown[entry] for entry in self.list_display_links]
        self.sortable_by = [shown[entry] for entry in self.sortable_by or () if entry in shown]
        self.title = capfirst(str(self.opts.verbose_name_plural))
        # Otherwise Django offers a "Show all" that leads to the opening view, which is not all.
        self.full_result_count = self.result_count

    def hidden(self) -> dict[str, Any]:
        return next((each.hidden(self) for each in self.filter_specs if isinstance(each, Current)), {})


class ReadOnlyAdmin(ModelAdmin):
    labels: dict[str, str] = {}  # What this table calls a field, where fleet.admin.words does not fit.
    formats: dict[str, Show] = {}  # How it shows a field, where fleet.admin.readable does not fit.
    empty_value_display = figures.NOTHING
    list_per_page = 50
    show_full_result_count = False
    formfield_overrides = {models.DateTimeField: {"form_class": forms.DateTimeField, "widget": MOMENT}}

    def __init__(self, model: type[models.Model], admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        words.rename(model, self.labels)

    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ChangeList]:
        return ReadableList

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        """An id is found when it is pasted as the pages show it, like "instance 123"."""
        return super().get_search_results(request, queryset, NAMED_ID.sub(" ", search_term))

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        try:
            return super().get_object(request, object_id, from_field)
        except OverflowError:  # Django checks the size of an id, unless the id is also a foreign key.
            return None

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **options: Any) -> Any:
        form = context["adminform"]
        shown = {entry: readable(entry, self) for entry in form.readonly_fields}
        form.readonly_fields = list(shown.values())
        form.fieldsets = [
            (title, {**part, "fields": [shown.get(entry, entry) for entry in part["fields"]]})
            for title, part in form.fieldsets
        ]
        if row := context["original"]:
            context |= {"title": self.title_of(row), "subtitle": None}
        return super().render_change_form(request, context, *args, **options)

    def title_of(self, row: Any) -> str:
        return capfirst(Truncator(str(row)).chars(EXCERPT_LENGTH))

    def console_path(self, row: Any) -> str:
        """Returns the path of this row's page in the console, or "" if it has none."""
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
