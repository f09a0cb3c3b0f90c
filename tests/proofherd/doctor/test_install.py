import os
import re
from pathlib import Path

import pytest
from django.db import connection

from proofherd.doctor.install import model, own_postgres, variables
from tests.support.databases import using


@pytest.mark.parametrize(
    ("name", "status", "phrase"),
    [("anthropic/claude-x", "failed", "needs a key"), ("ollama/llama3", "warning", "may need OLLAMA_API_BASE")],
)
def test_only_a_model_that_needs_a_key_fails_for_want_of_one(settings, name, status, phrase):
    settings.MODEL = name
    found, text = model()
    assert (found, phrase in text) == (status, True), text


def test_a_variable_that_nothing_reads_is_named_and_the_documented_ones_are_not(monkeypatch):
    documented = re.findall(r"PROOFHERD_\w+", (Path(__file__).parents[3] / "docs/install.md").read_text())
    monkeypatch.setattr(os, "environ", dict.fromkeys([*documented, "PROOFHERD_MAX_DPH"], "1"))
    status, text = variables()
    assert (status, text.partition(".")[0]) == ("warning", "Nothing reads PROOFHERD_MAX_DPH")


def test_a_database_that_is_curios_or_not_utf8_gets_a_warning(db, postgres):
    with using(postgres.new_database()):
        assert own_postgres()[0] == "ok"
        connection.cursor().execute("CREATE SCHEMA curio; CREATE TABLE curio.harmony_task ()")
        assert "Curio's database" in own_postgres()[1]
    with using(postgres.new_database("ENCODING SQL_ASCII TEMPLATE template0")):
        assert "SQL_ASCII" in own_postgres()[1]
