import re
from datetime import timedelta
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import fleet.clock

CITATION = re.compile(r"(?<![a-z])(directive|note)s?\s*+(?:#|no\.?|id)?\s*+([0-9]{1,18})(?![0-9])", re.IGNORECASE)


def hold_what_was_cited(apps: Any, schema_editor: Any) -> None:
    """Each lasts a day, on the first of the operator's entries in force that its words name. With none, it has ended."""
    alias, now = schema_editor.connection.alias, fleet.clock.now()

    def rows(app: str, model: str) -> Any:
        return apps.get_model(app, model).objects.using(alias)

    standing = {
        "note": rows("fleet", "Note").filter(archived_at=None),
        "directive": rows("agent", "Knowledge").filter(retired_at=None, waiting=False).exclude(expires_at__lte=now),
    }
    for excuses in rows("agent", "Memory").values_list("excuses", flat=True):
        for step, said in excuses.items():
            cited = (("note" if noun.lower() == "note" else "directive", int(key)) for noun, key in CITATION.findall(said))
            names = [f"{noun} {key}" for noun, key in cited if standing[noun].filter(pk=key, by_operator=True).exists()]
            rows("agent", "Hold").create(
                step=step,
                entry=names[0] if names else "",
                reason=said[:300],
                created_at=now,
                until=now + timedelta(hours=24),
                ended_at=None if names else now,
            )


class Migration(migrations.Migration):

    dependencies = [
        ('agent', '0002_facts_beside_words'),
        ('fleet', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Hold',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('step', models.CharField(help_text='grow, or remove instance N.', max_length=40)),
                ('entry', models.CharField(help_text="The operator's directive, note or message.", max_length=40)),
                ('reason', models.TextField(blank=True)),
                ('created_at', models.DateTimeField()),
                ('until', models.DateTimeField(db_index=True)),
                ('ended_at', models.DateTimeField(blank=True, help_text='If it ended sooner: it was renewed or lifted, or its entry ended.', null=True)),
                ('lifted_by', models.CharField(blank=True, max_length=150)),
                ('dph', models.FloatField(default=0, help_text='What taking the step would save now.', verbose_name='$/h')),
                ('dollars', models.FloatField(default=0, help_text='With the holds that it renews.')),
                ('waited_hours', models.FloatField(default=0, help_text='How long it has left work waiting, likewise.')),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.RunPython(hold_what_was_cited, migrations.RunPython.noop),
        migrations.RemoveField(
            model_name='memory',
            name='excuses',
        ),
        migrations.AddField(
            model_name='memory',
            name='premiums',
            field=models.JSONField(blank=True, default=dict, help_text="$/h above the plan's choice, by instance."),
        ),
        migrations.AddField(
            model_name='proposal',
            name='instance_id',
            field=models.PositiveBigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name='proposal',
            name='message',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='proposals', to='agent.message'),
        ),
        migrations.AlterField(
            model_name='proposal',
            name='directive',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='proposals', to='agent.knowledge'),
        ),
        migrations.AlterField(
            model_name='proposal',
            name='setting',
            field=models.CharField(help_text='A setting of the policy, stance, or instance.', max_length=40),
        ),
        migrations.CreateModel(
            name='Detour',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('hour', models.DateTimeField()),
                ('cause', models.CharField(max_length=40)),
                ('dollars', models.FloatField(default=0)),
            ],
            options={
                'ordering': ['-hour'],
                'constraints': [models.UniqueConstraint(fields=('hour', 'cause'), name='one_detour')],
            },
        ),
    ]
