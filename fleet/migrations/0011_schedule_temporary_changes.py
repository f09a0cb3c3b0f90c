from typing import Any

from django.db import migrations

from fleet import clock


def schedule_them(apps: Any, schema_editor: Any) -> None:
    """Each temporary change that is still in force gets the scheduled change that will end it."""
    now = clock.now()
    for row in apps.get_model("fleet", "Override").objects.filter(ended_at=None, change=None).order_by("id"):
        row.change = apps.get_model("fleet", "ScheduledChange").objects.create(
            values={row.setting: row.value},
            starts_at=now,
            ends_at=row.expires_at,
            author=row.author,
            created_at=now,
            proposed=True,
            opened_at=now,
            closes_at=row.expires_at,
            open=True,
        )
        row.save()


class Migration(migrations.Migration):
    dependencies = [("fleet", "0010_schedule")]
    operations = [migrations.RunPython(schedule_them, migrations.RunPython.noop)]
