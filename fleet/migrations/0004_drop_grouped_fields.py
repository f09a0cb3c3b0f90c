"""Apart from 0003, since PostgreSQL may refuse to alter a table in the transaction that changed its rows."""

from django.db import migrations

GROUPED = (
    *("status", "intended", "message", "ssh_command", "mismatch"),
    *("progress", "round_trips", "curio_version", "curio_running", "refusal", "problem"),
    *("suspect", "misses", "probe", "resumed", "gpu_taken", "remedies", "leaving", "held"),
)


class Migration(migrations.Migration):
    dependencies = [("fleet", "0003_group_fields")]

    operations = [migrations.RemoveField("instance", name) for name in GROUPED]
