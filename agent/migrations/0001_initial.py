import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('fleet', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Memory',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('section', models.TextField(blank=True, help_text="The agent's own section of the summary.")),
                ('section_at', models.DateTimeField(blank=True, null=True)),
                ('seen', models.JSONField(blank=True, default=list, help_text='What the model has been told, and is still true.')),
                ('needs', models.JSONField(blank=True, default=dict, help_text="Since when it has left each of the plan's needs.")),
            ],
            options={
                'verbose_name_plural': 'memory',
            },
        ),
        migrations.CreateModel(
            name='Cycle',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('started_at', models.DateTimeField(db_index=True)),
                ('model', models.TextField()),
                ('news', models.TextField(help_text='Why the model was called.')),
                ('model_calls', models.PositiveIntegerField(default=0)),
                ('tool_calls', models.PositiveIntegerField(default=0)),
                ('input_tokens', models.PositiveBigIntegerField(default=0)),
                ('output_tokens', models.PositiveBigIntegerField(default=0)),
                ('cost', models.FloatField(blank=True, help_text="Empty if the model's price is not known.", null=True, verbose_name='cost in $')),
                ('answer', models.TextField(blank=True, help_text="The model's last words.")),
                ('error', models.TextField(blank=True)),
                ('actions', models.ManyToManyField(blank=True, related_name='cycles', to='fleet.action')),
                ('summary', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to='fleet.summary')),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
    ]
