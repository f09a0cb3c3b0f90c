"""For rows that only a service function may write."""

from typing import Any

from django import forms
from django.http import HttpRequest

from fleet.admin.base import PartlyEditableAdmin
from fleet.operator.input_checks import Refused
from fleet.views.questions import Ask


class ServedAdmin(PartlyEditableAdmin):
    """The service is the form's last check, so that a refusal shows beside what was typed."""

    def serve(self, request: HttpRequest, row: Any, typed: dict[str, Any]) -> Any:
        """Add a row if `row` is None, or change it. Returns it, or raises Refused or Ask."""
        raise NotImplementedError

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        serve = self.serve

        class Form(super().get_form(request, obj, change, **options)):  # type: ignore[misc]
            def full_clean(self) -> None:
                super().full_clean()
                if self.is_bound and not self.errors:
                    if obj:
                        obj.refresh_from_db()  # The form has written what was typed into it.
                    try:
                        self.served = serve(request, obj, self.cleaned_data)
                    except Refused as error:
                        self.add_error(None, str(error))
                    except Ask as ask:
                        self.add_error(None, ask.html())

        return Form

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.get_internal_type() == "TextField":
            options["form_class"] = Verbatim
        return super().formfield_for_dbfield(db_field, request, **options)

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        super().save_form(request, form, change)
        return form.served

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """The service has saved it."""


class Verbatim(forms.CharField):
    def to_python(self, value: Any) -> str:
        return str(value or "").replace("\r\n", "\n")  # Browsers send each newline as two characters.
