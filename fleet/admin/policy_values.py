"""Stored versions of the policy as text: all of a version's values, and what it changed."""

from typing import Any

from django.utils.html import format_html, format_html_join

from fleet.admin.readable import facts
from fleet.rules.policy import Policy, PolicyError
from fleet.rules.policy_groups import GROUPS
from fleet.upgrades import FIRST_FILTER

DEFAULTS = Policy().model_dump(mode="json")


def unjudged(stored: dict[str, Any]) -> Policy:
    """Returns a policy that keeps each invalid value as text, so that the operator can see it and mend it."""
    values = {}
    for name in stored.keys() & DEFAULTS:
        try:
            values[name] = getattr(Policy.of({name: stored[name]}), name)
        except PolicyError:
            values[name] = str(stored[name])
    return Policy().model_copy(update=values)


def unit_of(name: str) -> str:
    extra = Policy.model_fields[name].json_schema_extra
    return str(extra["unit"]) if isinstance(extra, dict) else ""


def with_unit(name: str, text: str) -> str:
    unit = unit_of(name)
    if not text:
        return "unset"
    if not text[-1].isdigit() or name == "nominal_rates":
        return text
    if unit.startswith("$"):
        cents = text + "0" * (text[-2:-1] == ".")
        return f"${cents}{unit[1:]}"
    return f"{text} {unit}".strip()


def _shown(values: dict[str, Any], names: list[str]) -> list[str]:
    text = unjudged({name: values[name] for name in names}).as_text()
    return [with_unit(name, text[name]) for name in names]


def differences(previous: dict[str, Any] | None, values: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each setting that differs, with its old and its new value. The first version is compared with the defaults."""
    if previous is None:
        # Release 0.1.0, which had no layout, had another default filter.
        previous = {"offer_filter": FIRST_FILTER} if "offer_filter" in values and "layout" not in values else {}
    old, new = DEFAULTS | previous, DEFAULTS | values
    names = [name for name in DEFAULTS if old[name] != new[name]]
    dropped = [(name, str(old[name]), "dropped") for name in old if name not in new]
    return [*zip(names, _shown(old, names), _shown(new, names), strict=True), *dropped]


def old_and_new(changed: list[tuple[str, str, str]]) -> str:
    return facts((name, format_html("<del>{}</del> → <ins>{}</ins>", old, new)) for name, old, new in changed)


def grouped(values: dict[str, Any]) -> str:
    shown = dict(zip(DEFAULTS, _shown(DEFAULTS | values, list(DEFAULTS)), strict=True))
    groups = ((title, facts((name, shown[name]) for name in names)) for title, names in GROUPS.items())
    return format_html_join("", '<div class="group"><strong>{}</strong>{}</div>', groups)
