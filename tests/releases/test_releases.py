"""What each release stored must open in every later one. Only `make.py` writes these files, once for each release."""

import gzip
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from django.contrib.auth import authenticate
from django.core.management import call_command

from agent.knowledge import holds
from agent.models import Hold, Knowledge, Message
from fleet import clock
from fleet.access.auth import role_of
from fleet.models import Action, Instance, Machine, Node, Note, Payment, Record, Spend, Status, TopUp, current_policy
from fleet.money import ledger_sums
from fleet.operator import overrides, schedule
from fleet.operator.periods import Period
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
        assert_the_sums_match_the_ledger(proofs=109)
        [enforced] = schedule.listed()
        assert (enforced.values, schedule.state(enforced)) == ({"max_instances": "5"}, "in force")
        schedule.cancel(enforced, "operator", clock.now())
        assert current_policy().max_instances == 20


@pytest.mark.parametrize("opening", [open_database, open_backup])
def test_the_data_of_0_2_0_opens_with_its_values(opening, db, tmp_path):
    with using(tmp_path):
        opening("0.2.0", tmp_path)
        assert {table for table, rows in every_table().items() if not rows} <= {backup.SESSIONS}
        policy = current_policy()
        assert (policy.layout, policy.time_zone, policy.max_dph) == ("dedicated", "Europe/Berlin", 3.25)
        assert Note.objects.get(by_operator=True).text == 'Fan rattles – 风扇 🙂\n\t"it\'s" 100% \\N  '
        assert list(Node.objects.order_by("pk").values_list("link", flat=True)) == ["up", "down", "up"]
        assert [int(payment.atto) for payment in Payment.every.order_by("nonce")] == [0, 1, 2**70 - 1]
        assert list(Hold.objects.values_list("step", "entry", "reason")) == [("grow", "note 1", "The fan.")]
        assert_the_sums_match_the_ledger(proofs=87)
        overrides.keep_up(datetime(2026, 1, 9, 23, tzinfo=UTC))  # Saturday begins in Berlin.
        assert (current_policy().max_dph, current_policy().max_instances) == (2, 5)


def assert_the_sums_match_the_ledger(proofs):
    dollars = sum(row.boot + row.work + row.disk + row.bandwidth for row in Spend.objects.all())
    for by in ("day", "machine"):
        rows = ledger_sums.table(by, Period())
        assert (sum(row.total for row in rows), sum(row.proofs for row in rows)) == (pytest.approx(dollars), proofs)


def citing_home(home, citations, request):
    (path := home / "proofherd.sqlite3").write_bytes(gzip.decompress((FOLDER / "0.1.0.sqlite3.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as old, old:
        old.execute("UPDATE agent_memory SET excuses = ?", [citations])
    return home, lambda: call_command("migrate", verbosity=0)


def citing_backup_on_postgresql(home, citations, request):
    lines = list(map(json.loads, gzip.decompress((FOLDER / "0.1.0.jsonl.gz").read_bytes()).splitlines()))
    at = next(n for n, line in enumerate(lines) if isinstance(line, dict) and line.get("table") == "agent_memory")
    lines[at + 1][lines[at]["columns"].index("excuses")] = citations
    (path := home / "citing.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))

    def restore():
        call_command("migrate", verbosity=0)  # A new home is migrated, so the restore first migrates backwards.
        backup.restore(path)

    return request.getfixturevalue("postgres_url"), restore


@pytest.mark.parametrize("source", [citing_home, citing_backup_on_postgresql])
def test_each_citation_of_0_1_0_becomes_a_hold(source, db, tmp_path, request):
    said = {"grow": "Directive 2 and Directive #1 say so.", "remove instance 5": "As directive 9 says."}
    place, upgrade = source(tmp_path, json.dumps(said), request)
    with using(place):
        upgrade()
        [hold] = holds.in_force(clock.now())  # Entry 2 is the agent's own lesson, and there is no entry 9.
        assert (hold.step, hold.entry, hold.until - hold.created_at) == ("grow", "directive 1", timedelta(hours=24))
        assert dict(Hold.objects.values_list("step", "reason")) == said
