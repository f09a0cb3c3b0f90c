from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('fleet', '0004_drop_grouped_fields'),
    ]

    operations = [
        migrations.CreateModel(
            name='Halt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField()),
                ('author', models.CharField(max_length=150)),
                ('at_once', models.BooleanField(default=False, help_text='Workers are not drained first.')),
                ('destroy', models.BooleanField(default=False, help_text='Instances are destroyed, and not only stopped.')),
                ('until', models.DateTimeField(blank=True, help_text='When it ends by itself.', null=True)),
                ('confirmed_at', models.DateTimeField(blank=True, help_text='When Vast.ai showed that no GPU of ours bills.', null=True)),
                ('ended_at', models.DateTimeField(blank=True, help_text='When an operator resumed.', null=True)),
                ('ended_by', models.CharField(blank=True, max_length=150)),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.AddField(
            model_name='action',
            name='withdrawn',
            field=models.BooleanField(default=False, help_text='Its reason went first. Its outcome is then refused.'),
        ),
        migrations.AddField(
            model_name='machine',
            name='rejected_until',
            field=models.DateTimeField(blank=True, help_text='Likewise, because an operator rejected a launch or a start on it.', null=True),
        ),
        migrations.AddField(
            model_name='status',
            name='account_id',
            field=models.PositiveBigIntegerField(blank=True, help_text="The fleet's account at Vast.ai.", null=True),
        ),
        migrations.AddField(
            model_name='status',
            name='busy_at',
            field=models.DateTimeField(blank=True, help_text='When demand was last active or stalled.', null=True),
        ),
        migrations.AddField(
            model_name='status',
            name='listed_since',
            field=models.DateTimeField(blank=True, help_text='Every listing since has been whole.', null=True),
        ),
        migrations.AddField(
            model_name='status',
            name='other_account_id',
            field=models.PositiveBigIntegerField(blank=True, help_text="The key's, if it is another.", null=True),
        ),
        migrations.AddField(
            model_name='status',
            name='overfull_since',
            field=models.DateTimeField(blank=True, help_text='Since then, the fleet would break a limit even if all of it were stopped.', null=True),
        ),
        migrations.AddField(
            model_name='instance',
            name='ends_sooner_since',
            field=models.DateTimeField(blank=True, help_text='Vast.ai has shown an earlier end since then.', null=True),
        ),
        migrations.AlterField(
            model_name='action',
            name='cause',
            field=models.CharField(choices=[('demand', 'demand'), ('minimum', 'minimum'), ('scout', 'scout'), ('probe', 'probe'), ('idle', 'idle'), ('surplus', 'surplus'), ('blocked', 'blocked'), ('challenge', 'challenge'), ('rollout', 'rollout'), ('fault', 'fault'), ('limit', 'limit'), ('hold', 'hold'), ('halt', 'halt'), ('pinned', 'pinned'), ('asked', 'asked'), ('ordered', 'ordered')], max_length=12),
        ),
    ]
