"""Writes policy.md from the policy's own fields: `make reference`."""

from pathlib import Path
from typing import Any

from fleet.rules.policy import Policy
from fleet.rules.policy_groups import GROUPS

PAGE = Path(__file__).with_name("policy.md")
INTRODUCTION = """<!-- `make reference` writes this page. Edit fleet/rules/policy.py or docs/policy_reference.py. -->
# Policy settings

The policy says what Proofherd may rent and spend. It is stored in the database with its history, and a change needs \
no restart. [Running the fleet](operating.md#changing-the-policy) explains how to change it, now or on a schedule.

```sh
proofherd policy max_dph=5 tasks=PoRep,PSProve nominal_rates=RTX_4090:55,RTX_5090:85 fil_usd=none
```

Separate a list's items with commas, and write `none` to unset a setting. `min_instances` cannot be above \
`max_instances`. If any value is bad, nothing is changed."""
# What a setting takes, where its type does not say.
FORMS = {
    "time_zone": "an IANA name",
    "tasks": "one or more of the default's",
    "offer_filter": "[a query](queries.md)",
    "image": "a Docker image's name",
    "legacy_networks": "a list of networks",
    "nominal_rates": "a list of `name:rate`",
}


def page() -> str:
    schemas, defaults = Policy.model_json_schema()["properties"], Policy().as_text()
    lines = [INTRODUCTION]
    for title, names in GROUPS.items():
        lines += ["", f"## {title}", "", "| Setting | Default | Unit | Range | Meaning |", "|---|---|---|---|---|"]
        for name in names:
            schema, default = schemas[name], f"`{defaults[name]}`" if defaults[name] else "unset"
            cells = f"`{name}`", default, schema["unit"], _range(name, schema), schema["description"]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _range(name: str, schema: dict[str, Any]) -> str:
    match schema:
        case {"anyOf": [kind, {"type": "null"}]}:
            return f"{_range(name, kind)}, or unset"
        case {"enum": choices}:
            return ", ".join(f"`{choice}`" for choice in choices)
        case {"type": "boolean"}:
            return "`true`, `false`"
        case {"minimum": least, "maximum": most}:
            return f"{_number(least)} to {_number(most)}" + ", whole" * (schema["type"] == "integer")
        case {"exclusiveMinimum": least, "maximum": most}:
            return f"over {_number(least)}, up to {_number(most)}"
        case {"maxItems": most} | {"maxProperties": most}:
            return f"{FORMS[name]}, up to {_number(most)}"
        case {"maxLength": most}:
            return f"{FORMS[name]}, up to {_number(most)} characters"
    return FORMS[name]


def _number(value: float) -> str:
    return f"{value:,f}".rstrip("0").rstrip(".")


if __name__ == "__main__":
    PAGE.write_text(page())
