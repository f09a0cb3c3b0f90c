"""The form that adds a scheduled change, in the console and in the admin."""

import hashlib
import secrets
from datetime import datetime
from typing import Any

from django import forms

from fleet.gate import scheduling
from fleet.gate.problems import PROBLEMS
from fleet.rules.policy_groups import GROUPS

ROWS = range(1, 5)
SETTINGS = [("", "Choose a setting"), *((title, [(name, name) for name in names]) for title, names in GROUPS.items())]


def _text(label: str, example: str, help_text: str = "") -> forms.CharField:
    widget = forms.TextInput({"placeholder": example, "autocapitalize": "off"})
    return forms.CharField(label=label, required=False, help_text=help_text, widget=widget)


class ScheduleForm(forms.Form):
    start = _text("From", "like monday 9:00", "Empty means now.")
    end = _text("Until", "like 18:00, or for 6h", "Empty means no end.")
    weekly = _text("Every week", "like Sat-Sun", "Also Fri 18:00-Mon 06:00, or daily 9-17.")
    key = forms.CharField(required=False, widget=forms.HiddenInput, initial=secrets.token_hex)

    def __init__(self, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.preview: scheduling.Foreseen | None = None
        for row in ROWS:
            number = f" {row}" * (row > 1)
            self.fields[f"setting{row}"] = forms.ChoiceField(label=f"Setting{number}", choices=SETTINGS, required=False)
            self.fields[f"value{row}"] = _text(f"Value{number}", "")

    def rows(self) -> list[tuple[forms.BoundField, forms.BoundField]]:
        return [(self[f"setting{row}"], self[f"value{row}"]) for row in ROWS]

    def has_more_rows(self) -> bool:
        return any(field.value() for row in self.rows()[1:] for field in row)

    def times(self) -> list[forms.BoundField]:
        return [self["start"], self["end"], self["weekly"]]

    def clean(self) -> None:
        self.values: dict[str, str] = {}
        for row in () if self.errors else ROWS:
            name, value = self.cleaned_data[f"setting{row}"], self.cleaned_data[f"value{row}"]
            if value and not name:
                self.add_error(f"setting{row}", "Choose the setting that this value is for.")
            elif name in self.values:
                self.add_error(f"setting{row}", f"{name} is chosen twice.")
            elif name and not value:
                self.add_error(f"value{row}", f"Give {name} a value. A setting that may be unset takes none.")
            elif name:
                self.values[name] = value

    @property
    def fingerprint(self) -> str:
        """It is the same if the form is sent twice, and differs if the operator goes back and edits the form."""
        return hashlib.sha256(ascii(sorted(self.cleaned_data.items())).encode()).hexdigest()

    def save(self, author: str, now: datetime) -> str:
        """Returns the receipt, or nothing if the form must be shown again with its errors or its preview.

        A change that would stop or destroy instances is saved only once its preview has been seen.
        """
        if not self.is_valid():
            return ""
        typed = self.cleaned_data
        try:
            order = scheduling.order(self.values, typed["start"], typed["end"], typed["weekly"], now)
            seen = scheduling.preview(order, now)
            if "preview" in self.data or (seen.removes and self.data.get("seen") != self.fingerprint):
                self.preview = seen
                return ""
            receipt = scheduling.make(order, author, now, self.fingerprint if typed["key"] else "")[1]
        except PROBLEMS as error:
            self.add_error(None, str(error))
            return ""
        return " ".join([receipt, *seen.sentences])
