"""What each release stored must open in every later one. Only `make.py` writes these files, once for each release."""

import gzip
from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.contrib.auth import authenticate
from django.core.management import call_command

from agent.models import Knowledge, Message
from fleet.access.auth import role_of
from fleet.models import Action, Instance, Machine, Note, Record, Spend, Status, TopUp, current_policy
from proofherd import __version__
from proofherd.db import backup
from tests.support.databases import every_table, using

FOLDER = Path(__file__).parent


def open_database(version, home):
    (home / "proofherd.sqlite3").write_bytes(gzip.decompress((FOLDER / f"{version}.sqlite3.gz").read_bytes()))
    call_command("migrate", verbosity=0)


def open_backup(version, home):
    assert backup.restore(FOLDER / f"{version}.jsonl.gz").version == version


def test_this_release_has_left_its_files():
    assert {file.name for file in FOLDER.glob(f"{__version__}.*")} == {
        f"{__version__}.{kind}.gz" for kind in ("sqlite3", "jsonl")
    }


@pytest.mark.parametrize("opening", [open_database, open_backup])
def test_the_data_of_0_1_0_opens_with_its_values(opening, db, tmp_path, settings, client):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    with using(tmp_path):
        opening("0.1.0", tmp_path)
        every_table()  # Today's models can read every column.
        policy, note = current_policy(), Note.objects.get(by_operator=True)
        assert (policy.mode, policy.max_dph, policy.max_instances) == ("auto", 3.25, 5)
        assert (note.machine_id, note.text) == (1, 'Fan rattles – 风扇 🙂\n\t"it\'s" 100% \\N  ')
        assert list(Knowledge.objects.order_by("id").values_list("text", "by_operator")) == [
            ("Keep to five instances.", True),
            ("Boots take an hour.", False),
        ]
        assert Message.objects.get(text="How is the fleet?").answer.text == "Two are booting."
        assert list(Machine.objects.filter(stance="blocked").values_list("id", flat=True)) == [4, 77]
        assert list(Instance.objects.order_by("id").values_list("machine", "phase", "bench_rate")) == [
            (1, "working", 55),
            (2, "gone", 55),
            (2, "working", 55),
        ]
        assert Action.objects.get(kind="destroy").reason == "It crashed."
        assert Instance.objects.get(phase="gone").log.get().text == "The last line."
        assert [record.proofs for record in Record.objects.order_by("machine")] == [87, 22]
        assert Record.objects.get(machine=1).belief.measured == pytest.approx(55, abs=1)
        first = Spend.objects.filter(instance__machine=1).earliest("hour")
        assert (first.hour, first.boot, first.disk, first.bandwidth) == (
            datetime(2026, 1, 5, 1, tzinfo=UTC),
            0.42,
            0.06,
            0.5,
        )
        assert Status.get().cycled_at.microsecond % 1000 == 456
        assert (TopUp.objects.latest("at").amount, Status.get().last_runner_id) == (50, 40)
        assert role_of(authenticate(username="operator", password="a sample password")) == "operator"
        perf = client.get("/api/agent/perf", headers={"Authorization": "Bearer a-sample-token"}).json()
        assert [instance["machine_id"] for instance in perf["instances"]] == [1, 2]
