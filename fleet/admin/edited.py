"""Pages that two operators may have open at once. A save never hides another's, and its receipt says what it did."""

from typing import Any

from django.contrib import messages
from django.db import models
from django.http import HttpRequest

from fleet.admin.base import PartlyEditableAdmin
from fleet.models import locked
from fleet.views.ends import EndField


class EditedAdmin(PartlyEditableAdmin):
    change_form_template = "admin/edited.html"
    formfield_overrides = {models.DateTimeField: {"form_class": EndField}}

    def version_of(self, row: Any) -> str:
        """The form sends this back, so that a save can tell what the operator saw. `row` is None for a new one."""
        return str(row.version) if row else ""

    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> Any:
        if request.method != "POST":
            return super().changeform_view(request, *args, **options)
        with locked():  # The row must not change between its check and its save.
            return super().changeform_view(request, *args, **options)

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **options: Any) -> Any:
        context["version"] = request.POST.get("version") or self.version_of(context["original"])
        return super().render_change_form(request, context, *args, **options)

    def message_user(
        self, request: HttpRequest, message: Any, level: Any = messages.INFO, *args: Any, **options: Any
    ) -> None:
        """Django says "changed successfully" whatever happened, so these pages give their own receipts instead."""
        if level != messages.SUCCESS:
            super().message_user(request, message, level, *args, **options)


def show_stored(form: Any, *names: str) -> None:
    """After a warning has shown the stored values, the form counts as opened on them."""
    stored = {form[name].html_initial_name: form.fields[name].prepare_value(form[name].initial) for name in names}
    form.data = form.data.copy()
    form.data.update(stored)
