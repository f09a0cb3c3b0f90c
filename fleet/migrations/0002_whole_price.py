from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('fleet', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='instance',
            name='download_per_gb',
            field=models.FloatField(default=0, verbose_name='download $/GB'),
        ),
        migrations.AddField(
            model_name='instance',
            name='message_since',
            field=models.DateTimeField(blank=True, help_text="When Vast.ai's message last changed.", null=True),
        ),
    ]
