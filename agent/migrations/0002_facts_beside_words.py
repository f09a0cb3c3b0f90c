"""Release 0.1.0 stored only sentences. Their facts are read out of them here, once."""

import re
from typing import Any

from django.db import migrations, models

SETTING = re.compile(r"(?:Change \S+ from “(.*)” to|Keep \S+ at) “(.*)” until", re.DOTALL)
STANCE = re.compile(r"Change machine \d+ from (\w+) to (\w+) (?:.* destroy our ([\d,]+))?")


def read_facts(apps: Any, schema_editor: Any) -> None:
    for proposal in apps.get_model("agent", "Proposal").objects.all():
        if found := STANCE.match(proposal.change):
            lost = int((found[3] or "0").replace(",", ""))
            proposal.facts = {"before": found[1], "after": found[2], "lost": lost}
        elif found := SETTING.match(proposal.change):
            proposal.facts = {"before": found[1] or found[2], "after": found[2]}
        else:
            proposal.facts = {"before": proposal.value, "after": proposal.value}
        proposal.save(update_fields=["facts"])
    for message in apps.get_model("agent", "Message").objects.exclude(about=""):
        message.subject = message.about.partition(":")[0]
        message.save(update_fields=["subject"])


class Migration(migrations.Migration):
    dependencies = [("agent", "0001_initial")]

    operations = [
        migrations.AddField(
            "proposal", "facts", models.JSONField(default=dict, help_text="What `change` is worded from.")
        ),
        migrations.AddField("message", "subject", models.TextField(blank=True, help_text="Its name alone.")),
        migrations.RunPython(read_facts, migrations.RunPython.noop),
    ]
