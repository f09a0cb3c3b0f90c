from importlib import import_module

import pytest
from django.apps import apps

from agent.knowledge import enforcement
from agent.models import Knowledge, Proposal
from tests.curio.test_reader import NOW


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("max_dph", "Change max_dph from “10” to “4” {}."),
        ("max_dph", "Keep max_dph at “4” {}."),
        ("stance", "Change machine 7 from neutral to avoid {}, and then to neutral."),
        (
            "stance",
            "Change machine 7 from avoid to blocked {}, and then to neutral. "
            "The plan will destroy our 2 instances on it.",
        ),
    ],
)
def test_a_proposal_of_0_1_0_takes_its_directives_new_end(db, setting, words):
    directive = Knowledge.objects.create(text="x", by_operator=True, created_at=NOW, updated_at=NOW, expires_at=NOW)
    old = {"setting": setting, "machine_id": 7, "change": words.format("until its directive is retired")}
    Proposal.objects.create(directive=directive, created_at=NOW, decision="confirmed", **old)
    import_module("agent.migrations.0002_facts_beside_words").read_facts(apps, None)
    enforcement.follow(directive, NOW)
    assert Proposal.objects.get().change == words.format("until 2026-03-01 12:00 UTC")
