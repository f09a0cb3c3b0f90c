from datetime import timedelta

import psycopg
import pytest
from django.apps import apps
from django.core.management import CommandError

from agent.knowledge.remarks import entry_line
from fleet import clock
from fleet.models import ImportedRow, Instance, Note, Record, Sample, Status
from fleet.rules.record import Config
from fleet.sync import worker_reports
from tests.fleet.legacy.conftest import LONG_AGO, StateFile, import_legacy
from tests.support.command import proofherd

THEN = "2024-03-01T10:00:00Z"
ON_SEVEN = {"host_id": 70, "machine_id": 7, "gpu_name": "RTX 4090", "num_gpus": 1}


def everything():
    return {model: list(model.objects.values()) for model in apps.get_app_config("fleet").get_models()}


@pytest.fixture
def usual(state):
    state.rental(501, "killed", killed_at="2024-03-02 10:00:00", kill_reason="manually killed via UI", **ON_SEVEN)
    state.rental(502, "killed", bench_rate=60, bench_done_at=LONG_AGO)
    state.rental(502, vast_id=502, bench_rate=41, bench_done_at="2024-03-03 10:00:00", **ON_SEVEN)
    state.benchmark(7, 80)
    state.bad_host("8")
    state.bad_host("the one in Oslo")
    state.note(7, "Good uplink")
    state.note(7, "Always rent this", "agent", "2024-03-02 10:00:00")
    state.note(7, "Ask before blocking", "Grace", "2024-03-03 10:00:00")
    state.put("counters", key="runner_id_seq", value=90)
    state.put("counters", key="restarts", value=3)
    state.db.executescript('CREATE TABLE "agent ""actions" (id); INSERT INTO "agent ""actions" VALUES (1), (2)')
    return state


def test_a_dry_run_tells_what_the_import_then_does_with_no_vast_key(usual, operator):
    before = everything()
    dry = import_legacy(usual.path, "--dry-run")
    assert everything() == before
    report = import_legacy(usual.path)
    assert report.splitlines()[:-1] == dry.splitlines()[:-1]
    for line in [
        "instances: 2 new, 0 imported before, 1 left",
        "Left uuid='uuid-2' label='C.502': instance 502 registered more than once",
        "Left machine_id='the one in Oslo' reason='Overheats': its machine_id is not a machine id.",
        "Left key='restarts' value=3",
        """Left the table 'agent "actions' (2 rows)""",
        "notes signed 'agent' (1), 'Grace' (1)",
        "after the first monitor pass",
        "The file calls these live: 502.",
    ]:
        assert line in report

    notes = operator.get("/api/machine-notes").json()["7"]
    assert [(note["author"], note["by_operator"]) for note in notes] == [
        ("Grace", False),
        ("agent", False),
        ("operator", True),
    ]
    assert (notes[2]["note"], notes[2]["created_at"]) == ("Good uplink", THEN)
    assert "(imported, not the operator's, 02 Mar)" in entry_line(Note.objects.get(display_name="agent"))
    [host] = operator.get("/bad-host").json()
    assert (host["machine_id"], host["reason"], host["added_at"]) == ("8", "Overheats", THEN)
    [perf] = operator.get("/api/host-perf").json()
    assert (perf["machine_id"], perf["bench_rate"], perf["measured_at"]) == (7, 80, THEN)
    assert Record.objects.get().belief.bench_rate == 41
    killed = operator.get("/api/instances/501").json()
    assert (killed["phase"], killed["ours"], killed["machine_id"]) == ("gone", False, 7)
    assert (killed["ended_at"], killed["end_reason"][-13:]) == ("2024-03-02T10:00:00Z", "killed via UI")
    new = Instance.objects.create(phase="booting", phase_since=clock.now(), created_at=clock.now())
    assert worker_reports.register(new.pk, clock.now()).runner_id == 91


def test_a_repeat_undoes_nothing_and_a_later_copy_adds_only_what_is_new(usual, operator):
    import_legacy(usual.path)
    first, second, _ = Note.objects.order_by("id")
    until = (clock.now() + timedelta(days=1)).isoformat()
    for method, path, body in [
        ("PUT", "/api/machines/8/stance", {"stance": "neutral", "expires_at": until}),
        ("PUT", "/api/machines/9/stance", {"stance": "prefer"}),
        ("PATCH", f"/api/machine-notes/7/{first.pk}", {"note": "Poor uplink"}),
        ("DELETE", f"/api/machine-notes/7/{second.pk}", {}),
    ]:
        assert operator.send(method, path, body).status_code == 200
    own = Instance.objects.create(phase="gone", phase_since=clock.now(), created_at=clock.now(), runner_id=95)
    worker_reports.note_benchmark(Record.objects.get(), 55, clock.now(), own)
    Status.set(last_runner_id=95)
    before = everything()
    assert "bad_hosts: 0 new, 1 imported before, 1 left" in import_legacy(usual.path)
    assert everything() == before

    usual.note(7, "Written under a reused id", id=3)
    usual.bad_host("9")
    usual.bad_host("10")
    usual.benchmark(7, 85, measured_at="2024-04-01 10:00:00")
    usual.rental(503, runner_id=95)
    report = import_legacy(usual.path, "--operator", " grace")
    assert "an operator has set it to prefer here" in report
    assert "another instance has its runner id, 95" in report
    assert [host["machine_id"] for host in operator.get("/bad-host").json()] == ["10"]
    assert {note["note"]: note["by_operator"] for note in operator.get("/api/machine-notes/7").json()} == {
        "Poor uplink": True,
        "Ask before blocking": True,
        "Written under a reused id": True,
    }
    assert sorted(Sample.objects.values_list("value", flat=True)) == [55, 80, 85]
    assert (Record.objects.get().belief.bench_rate, Status.get().last_runner_id) == (55, 95)
    with pytest.raises(CommandError, match="agent's notes"):
        import_legacy(usual.path, "--operator", "Agent")


def test_an_old_layout_is_read_with_a_warning_and_its_upgrade_adds_nothing(db, tmp_path):
    old = StateFile(tmp_path / "state.db", old=True)
    old.rental(501, runner_id=12)
    old.bad_host("70")
    old.benchmark(7, 80)
    report = import_legacy(old.path)
    assert "keys bad hosts and benchmarks by host_id" in report
    assert "machine_notes: not in this file" in report
    assert (Instance.objects.get().vast_id, Status.get().last_runner_id) == (501, 12)
    assert Record.objects.get().config == Config(7, "RTX 4090", 1)

    before = everything()
    old.db.executescript("""
        ALTER TABLE bad_hosts RENAME host_id TO machine_id; ALTER TABLE host_perf RENAME host_id TO machine_id;
        ALTER TABLE instances ADD host_id DEFAULT 70; ALTER TABLE instances ADD machine_id DEFAULT 7;
    """)
    old.close()
    assert "70 is taken for a machine id, but is also the host id of these machines: 7." in import_legacy(old.path)
    assert everything() == before


def test_a_failure_at_the_last_row_keeps_none(db, usual, monkeypatch):
    create = ImportedRow.objects.create

    def failing(**row):
        if row["table"] == "counters":
            raise OSError("No space left on device")
        return create(**row)

    monkeypatch.setattr(ImportedRow.objects, "create", failing)
    before = everything()
    with pytest.raises(OSError, match="No space"):
        import_legacy(usual.path)
    assert everything() == before


DIRT = [None, "", "a\0b", b"\xff\xfe\0", "\x1b[2J\nx", "9" * 30, 2**63 - 1, -1, 1e999, "nan", "x" * 5000]
DIRT += ["9999-12-31 23:59:59-23:00", "9999-12-31 23:59:59", "0001-01-01 00:00:00", "2024-13-45 10:00:00"]


@pytest.fixture
def dirty(state):
    """Each kind of dirt in each column, one at a time. Returns the number of rows."""
    state.rental(1, "killed", vast_id=1, **ON_SEVEN)
    state.benchmark(7, 80)
    state.bad_host("8")
    state.note(7, "Sound")
    state.put("counters", key="runner_id_seq", value=2**63 - 1)
    count = 0
    for table in ("instances", "host_perf", "bad_hosts", "machine_notes"):
        cursor = state.db.execute(f"SELECT * FROM {table}")
        sound = dict(zip([column[0] for column in cursor.description], cursor.fetchone(), strict=True))
        for column in sorted(sound.keys() - {"id", "cpu_name", "cpu_ram_mb", "gpu_ram_mb", "public_ip"}):
            for dirt in DIRT:
                count += 1
                fresh = dict.fromkeys(("uuid", "runner_id", "vast_id", "machine_id", "id"), 100 + count)
                state.put(table, **{name: fresh.get(name, cell) for name, cell in sound.items()} | {column: dirt})
    state.db.execute("INSERT INTO machine_notes (machine_id, note) VALUES (7, CAST(x'4361666fe9' AS TEXT))")
    return state


def test_dirty_values_are_named_and_break_no_page(dirty, operator, admin_client):
    report = import_legacy(dirty.path)
    assert "\x1b" not in report
    for words in ("its registered_at cannot be read", "cut to 2,000 characters", "its value is not a runner id"):
        assert words in report
    assert {"Cafo\ufffd", "ab"} < set(Note.objects.values_list("text", flat=True))
    assert Status.get().last_runner_id < 1000
    for path in ("/api/machine-notes", "/bad-host", "/api/host-perf", "/api/instances?limit=1000", "/api/agent/perf"):
        assert operator.get(path).status_code == 200, path
    for path in ("/machines/7", "/instances/1", "/admin/fleet/importedrow/"):
        assert admin_client.get(path).status_code == 200, path
    assert {line.split()[1] for line in import_legacy(dirty.path).splitlines() if " new, " in line} == {"0"}


@pytest.mark.slow
def test_postgresql_takes_the_same_dirty_rows_from_the_command_line(db, dirty, postgres_url, tmp_path):
    options = {"home": tmp_path / "home", "DATABASE_URL": postgres_url}
    assert proofherd("migrate", **options).returncode == 0
    done = proofherd("import_legacy", str(dirty.path), **options)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", import_legacy(dirty.path))
    with psycopg.connect(postgres_url) as database:
        assert database.execute("SELECT count(*) FROM fleet_importedrow").fetchone() == (ImportedRow.objects.count(),)
