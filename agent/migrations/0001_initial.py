import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('fleet', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Compaction',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField()),
                ('through', models.PositiveBigIntegerField(help_text='The place of the last message that it stands for.')),
                ('text', models.TextField(blank=True, verbose_name='running summary')),
                ('operator_words', models.TextField(blank=True, help_text='Copied by code, whatever the running summary says.')),
                ('error', models.TextField(blank=True, help_text="Why code made a digest in place of the model's summary.")),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.CreateModel(
            name='Memory',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('section', models.TextField(blank=True, help_text="The agent's own section of the summary.")),
                ('section_at', models.DateTimeField(blank=True, null=True)),
                ('seen', models.JSONField(blank=True, default=list, help_text='What the model has been told, and is still true.')),
                ('needs', models.JSONField(blank=True, default=dict, help_text="Since when it has left each of the plan's needs.")),
                ('excuses', models.JSONField(blank=True, default=dict, help_text='Its words citing the operator, by the need left.')),
                ('told', models.JSONField(blank=True, default=list, help_text='What the accounts have already covered.')),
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
        migrations.CreateModel(
            name='Knowledge',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('text', models.TextField()),
                ('author', models.CharField(help_text='From the credential.', max_length=150)),
                ('by_operator', models.BooleanField()),
                ('edited_by', models.CharField(blank=True, help_text='The operator who last changed it.', max_length=150)),
                ('created_at', models.DateTimeField()),
                ('updated_at', models.DateTimeField()),
                ('expires_at', models.DateTimeField(blank=True, null=True)),
                ('about', models.TextField(blank=True, help_text='How that alert began when the feedback was given.')),
                ('waiting', models.BooleanField(default=False, help_text='Feedback that waits for room among the directives.')),
                ('retired_at', models.DateTimeField(blank=True, null=True)),
                ('retired_by', models.CharField(blank=True, max_length=150)),
                ('alert', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='knowledge', to='fleet.alert')),
            ],
            options={
                'verbose_name_plural': 'knowledge',
                'ordering': ['-id'],
            },
        ),
        migrations.CreateModel(
            name='Message',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(db_index=True)),
                ('voice', models.CharField(choices=[('operator', 'operator'), ('account', 'account'), ('notice', 'notice'), ('model', 'model'), ('tool', 'tool')], db_index=True, max_length=10)),
                ('author', models.CharField(blank=True, max_length=150)),
                ('text', models.TextField(blank=True)),
                ('about', models.TextField(blank=True, help_text='The alert or action that an operator spoke of.')),
                ('calls', models.JSONField(blank=True, default=list, help_text='The tools that the model called.')),
                ('call_id', models.TextField(blank=True, help_text="The call that a tool's result answers.")),
                ('place', models.PositiveBigIntegerField(blank=True, db_index=True, help_text='Its place in what the model reads. Empty until it is read.', null=True)),
                ('silences', models.PositiveSmallIntegerField(default=0, help_text="The model's turns that left it unanswered.")),
                ('answer', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='answers', to='agent.message')),
                ('cycle', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='messages', to='agent.cycle')),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.CreateModel(
            name='Proposal',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('setting', models.CharField(help_text='A setting of the policy, or stance.', max_length=40)),
                ('value', models.TextField()),
                ('machine_id', models.PositiveBigIntegerField(blank=True, null=True)),
                ('expires_at', models.DateTimeField(blank=True, help_text='The change ends then, or with its directive if that is sooner.', null=True)),
                ('created_at', models.DateTimeField()),
                ('decision', models.CharField(choices=[('pending', 'pending'), ('confirmed', 'confirmed'), ('declined', 'declined'), ('withdrawn', 'withdrawn')], default='pending', max_length=10)),
                ('decided_by', models.CharField(blank=True, max_length=150)),
                ('decided_at', models.DateTimeField(blank=True, null=True)),
                ('change', models.TextField(help_text='In words, as of when it was proposed or confirmed.')),
                ('directive', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='proposals', to='agent.knowledge')),
                ('override', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, to='fleet.override')),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
    ]
