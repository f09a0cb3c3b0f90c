from typing import Any

from django.db import migrations, models

GROUPS = {
    "shown": ("status", "intended", "message", "ssh_command", "mismatch"),
    "report": ("progress", "round_trips", "curio_version", "curio_running", "refusal", "problem"),
}
# Each fact is kept only in the phases that it belongs to.
FACTS = {
    "suspect": ("booting", "working", "draining", "stopping", "stopped"),
    "misses": ("unconfirmed",),
    "probe": ("unconfirmed", "booting", "working"),
    "resumed": ("booting", "stopping", "stopped"),
    "gpu_taken": ("booting",),
    "remedies": ("booting", "working", "draining"),
    "leaving": ("draining",),
}
SENT_AWAY = ("draining", "stopping", "stopped", "destroying")


def group(apps: Any, schema_editor: Any) -> None:
    instances = apps.get_model("fleet", "Instance").objects
    for row in instances.defer("cuzk").iterator():
        values = {name: {field: getattr(row, field) for field in fields} for name, fields in GROUPS.items()}
        facts = {name: getattr(row, name) for name, phases in FACTS.items() if row.phase in phases and getattr(row, name)}
        if row.phase in SENT_AWAY:
            taken = row.actions.filter(kind__in=("stop", "destroy"), outcome__in=("done", "draining", "unconfirmed"))
            if last := taken.order_by("id").last():
                facts["cause"] = "ordered" if last.actor == "operator" else "hold" if row.held else last.cause
        elif row.phase == "gone" and row.actions.filter(kind="destroy", outcome="done").exists():
            facts["was"] = "destroying"
        instances.filter(pk=row.pk).update(facts=facts, **values)


def ungroup(apps: Any, schema_editor: Any) -> None:
    instances = apps.get_model("fleet", "Instance").objects
    for row in instances.defer("cuzk").iterator():
        values = {**row.facts, **row.shown, **row.report}
        kept = {name: values[name] for name in (*FACTS, *GROUPS["shown"], *GROUPS["report"]) if name in values}
        instances.filter(pk=row.pk).update(held=row.facts.get("cause") == "hold", **kept)


class Migration(migrations.Migration):
    dependencies = [("fleet", "0002_whole_price")]

    operations = [
        migrations.AddField("instance", "shown", models.JSONField(default=dict)),
        migrations.AddField("instance", "report", models.JSONField(default=dict)),
        migrations.AddField(
            "instance",
            "facts",
            models.JSONField(default=dict, blank=True, help_text="Those of its phase that are not times."),
        ),
        migrations.RunPython(group, ungroup),
    ]
