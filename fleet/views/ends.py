"""The field for when a stance, a directive or a token ends."""

from datetime import UTC, datetime
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from django.utils.functional import lazy

from fleet import clock

FORMAT = "%Y-%m-%dT%H:%M:%S"


class EndField(forms.DateTimeField):
    """It is shown and read in the operator's zone."""

    def __init__(self, **options: Any) -> None:
        widget = forms.DateTimeInput({"type": "datetime-local", "step": 1}, FORMAT)
        super().__init__(**{**options, "widget": widget, "help_text": lazy(_help_text, str)()})

    def to_python(self, value: Any) -> datetime | None:
        try:
            return super().to_python(value)
        except forms.ValidationError as error:
            # Django refuses the hour in which clocks change, and a stored end may lie in it.
            if error.code != "ambiguous_timezone" or not (typed := parse_datetime(str(value).strip())):
                raise
            return timezone.make_aware(typed).astimezone(UTC)


def _help_text() -> str:
    return f"In {timezone.get_current_timezone_name()} time. Leave it empty for no end."


def worded(end: datetime | None) -> str:
    return f"until {clock.shown(end)}" if end else "with no end"


def kept(typed: datetime | None, stored: datetime | None) -> datetime | None:
    """An end that was not changed stays exactly as it is stored, though the field shows only whole seconds."""
    try:
        same = typed and stored and f"{timezone.localtime(typed):{FORMAT}}" == f"{timezone.localtime(stored):{FORMAT}}"
    except OverflowError:  # The year is 1 or 9999, which the check of the expiry will refuse.
        return typed
    return stored if same else typed
