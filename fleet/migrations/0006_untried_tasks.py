from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("fleet", "0005_halts_and_doubts")]

    operations = [
        migrations.CreateModel(
            name="UntriedTask",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("mark", models.CharField(blank=True, help_text="An attempt changes it.", max_length=100)),
                ("hours", models.FloatField(default=0, help_text="For how long live, idle workers have left it.")),
                ("passed_over_at", models.DateTimeField()),
            ],
        ),
    ]
