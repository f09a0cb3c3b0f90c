"""What the admin calls its tables and their fields. The words are the console's."""

import re

from django.db import models

# Each model's class has a name for one row, and a name for its list.
TABLES = {
    "Attempt": ("proof attempt", "proof attempts"),
    "Balance": ("credit reading", "credit"),
    "Detour": ("departure from the plan", "departures from the plan"),
    "Knowledge": ("directive or lesson", "knowledge"),
    "LogEntry": ("change in the admin", "changes in the admin"),
    "Message": ("message", "conversation"),
    "NodeHost": ("node host", "node hosts"),
    "Notice": ("notification", "notifications"),
    "PolicyVersion": ("version of the policy", "policy"),
    "Sample": ("measurement", "measurements"),
    "Override": ("timed value", "timed values"),
    "Search": ("offer search", "offer searches"),
    "Spend": ("hour of the ledger", "ledger"),
    "Status": ("status of the monitor", "status of the monitor"),
    "Token": ("API token", "API tokens"),
    "TopUp": ("top-up", "top-ups"),
    "User": ("login", "logins"),
}
NEEDLESS_AT = re.compile(r"(ed|seen|read|set|due|ends|expires) at$")
# Each field of this name gets this label, whichever table it is in.
FIELDS = {
    "action_flag": "kind of change",
    "action_time": "when",
    "actor": "asked by",
    "at": "when",
    "atto": "FIL",
    "avoid_until": "left alone until",
    "bandwidth_dollars": "spent on traffic",
    "bench_done_at": "benchmark done",
    "bench_passed": "benchmark passed",
    "bench_rate": "benchmark",
    "busy_hours": "busy",
    "by_operator": "written by an operator",
    "content_type": "table",
    "cost": "cost",
    "curio_address": "Curio address",
    "curio_id": "Curio id",
    "curio_version": "Curio version",
    "date_joined": "created",
    "disk_gb": "disk",
    "dollars": "spent",
    "end_reason": "why it ended",
    "fil_usd": "price of a FIL",
    "min_rate": "pass mark",
    "object_repr": "row",
    "ok": "succeeded",
    "param_done_at": "parameters downloaded",
    "stance_by_operator": "stance set by an operator",
}


def rename(model: type[models.Model], labels: dict[str, str]) -> None:
    """Gives a model the admin's names. Migrations read only the names that it declares, so a new word needs none."""
    table = model._meta
    if model.__name__ in TABLES:
        table.verbose_name, table.verbose_name_plural = TABLES[model.__name__]
    for field in table.fields:
        field.verbose_name = (FIELDS | labels).get(field.name) or NEEDLESS_AT.sub(r"\1", str(field.verbose_name))
