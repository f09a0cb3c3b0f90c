from typing import Any

from django.db import migrations


def link(apps: Any, schema_editor: Any) -> None:
    for proposal in apps.get_model("agent", "Proposal").objects.filter(override__change__isnull=False):
        proposal.scheduled_id = proposal.override.change_id
        proposal.save()


class Migration(migrations.Migration):
    dependencies = [("agent", "0004_schedule"), ("fleet", "0011_schedule_temporary_changes")]
    operations = [migrations.RunPython(link, migrations.RunPython.noop)]
