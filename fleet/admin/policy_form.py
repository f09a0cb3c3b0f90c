"""The form that changes the policy."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args, get_origin

from django import forms
from pydantic.fields import FieldInfo

from fleet.admin import policy_values
from fleet.admin.policy_values import with_unit
from fleet.gate import policy_changes
from fleet.models import Override
from fleet.rules.policy import VERBATIM, Policy, PolicyError
from fleet.rules.policy_groups import GROUPS


class Overtaken(NamedTuple):
    """A setting that somebody else, or the schedule, changed while the form was open."""

    name: str
    seen: str
    stored: str
    typed: str | None  # None if this operator left the setting alone


class PolicyForm(forms.Form):
    """The form has one field for each setting. It passes on what was edited, and Policy alone judges that."""

    def __init__(self, data: Any = None) -> None:
        self.stored = policy_changes.known(stored := policy_changes.stored())
        self.current: Policy | None = None
        self.problem = ""
        try:
            self.current = Policy.of(stored)
        except PolicyError as error:
            self.problem = str(error)
        shown = self.current or policy_values.unjudged(self.stored)
        # A browser would drop a line break from a field, and so join two words.
        initial = {name: " ".join(text.split()) for name, text in shown.as_text().items()}
        switches = {name: value for name, value in shown if isinstance(value, bool)}
        super().__init__(data and data.copy(), initial=initial | switches, label_suffix="")
        self.fields.update({name: _field(name, info) for name, info in Policy.model_fields.items()})
        self.overtaken = [change for field in self if (change := self._catch_up(field))] if data else []

    def _catch_up(self, field: forms.BoundField) -> Overtaken | None:
        """If the setting has changed since the page was drawn, the field takes its new value, unless it was edited."""
        data: Any = self.data
        read, name = field.field.to_python, field.name
        seen, stored, typed = read(data.get(field.html_initial_name, field.initial)), field.initial, read(field.data)
        if seen == stored:
            return None
        data[field.html_initial_name] = stored
        if typed == seen:
            data[name] = stored
        return Overtaken(name, _shown(name, seen), _shown(name, stored), None if typed == seen else _shown(name, typed))

    def groups(self) -> list[tuple[str, list[tuple[forms.BoundField, Override | None]]]]:
        """Each group's fields, with the timed change that now holds each."""
        return [(title, [(self[name], self.timed.get(name)) for name in names]) for title, names in GROUPS.items()]

    @cached_property
    def timed(self) -> dict[str, Override]:
        """When several timed changes hold one setting, the latest is in force."""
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


def _shown(name: str, value: Any) -> str:
    return with_unit(name, str(value).lower() if isinstance(value, bool) else value)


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
