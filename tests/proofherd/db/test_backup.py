import errno
import gzip
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from io import StringIO
from pathlib import Path

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models import JSONField, Value
from django.db.models.signals import post_save, pre_save

import fleet.migrations
from fleet import tasks
from fleet.models import Instance, Lease, Machine, Note, Status, TopUp, Worker
from fleet.operator import notes
from fleet.sync import adoption
from proofherd.db import backup
from sim.simulator import Call
from sim.simulator import Machine as Box
from tests.releases import story
from tests.support.databases import every_table, using

NOW = datetime(2026, 1, 5, 1, 2, 3, 456_789, UTC)
FLOATS = [0.1 + 0.2, 5e-324, 1.7976931348623157e308, -1e-7, float("inf")]
LATER_MIGRATION = """
from django.db import migrations

class Migration(migrations.Migration):
    dependencies = [("fleet", "{}")]
    operations = [
        migrations.RenameField("note", "text", "words"),
        migrations.RunSQL("UPDATE fleet_note SET words = words || ' Migrated.'", migrations.RunSQL.noop),
    ]
"""


def run(*arguments):
    call_command(*map(str, arguments), stdout=(output := StringIO()))
    return output.getvalue()


def refusal(*arguments):
    with pytest.raises(CommandError) as refused:
        run(*arguments)
    (line,) = str(refused.value).splitlines()
    return line


def packed(lines):
    return gzip.compress("".join(f"{json.dumps(line)}\n" for line in lines).encode())


def unpacked(file):
    return [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]


def add_note(machine_id, text="Loud."):
    notes.add(machine_id, text, author="ada", by_operator=True, now=NOW)


@pytest.fixture(scope="module")
def small(tmp_path_factory, django_db_blocker):
    """A backup with one note, beside the home that it came from."""
    home = tmp_path_factory.mktemp("small")
    with django_db_blocker.unblock(), using(home):
        call_command("migrate", verbosity=0)
        add_note(7)
        Lease.objects.create(name="cycle", holder="another", expires_at=datetime(2100, 1, 1, tzinfo=UTC))
        backup.save(home / "small.gz")
    return home / "small.gz"


def test_from_sqlite_to_postgresql_and_back_every_value_is_kept_and_nothing_is_rented_twice(
    make_herd, model, postgres_url, tmp_path
):
    with using(tmp_path / "first"):
        call_command("migrate", verbosity=0)
        herd = make_herd(demand=story.DEMAND, machines=[Box(id) for id in range(1, 6)], reports=True)
        story.play(herd, model)
        TopUp.objects.bulk_create(TopUp(at=NOW.replace(year=1), amount=amount) for amount in FLOATS)
        Machine.objects.create(id=2**63 - 1)
        odd = {"é🙂": [1.0, 0.1 + 0.2, 2**63, None, True, "\\u0000 '%s"], "": {}}
        for address, value in [("odd", odd), ("json", Value(None, JSONField())), ("sql", None)]:
            Worker.objects.create(address=address, tasks=value, first_seen=NOW, last_contact=NOW)
        before = every_table()
        [session], before["django_session"] = before["django_session"], {}
        assert f"Saved {sum(map(len, before.values())):,} rows of {tmp_path}/first" in run("backup", tmp_path / "0.gz")
    assert session.encode() not in gzip.decompress((tmp_path / "0.gz").read_bytes())
    assert (tmp_path / "0.gz").stat().st_mode & 0o777 == 0o600
    rented, signalled = set(herd.sim.rented), []

    def listen(sender, **_):
        signalled.append(sender._meta.db_table)

    for signal in (pre_save, post_save):
        signal.connect(listen)
    for number, place in enumerate((postgres_url, tmp_path / "last")):
        with using(place):
            signalled.clear()
            run("restore", tmp_path / f"{number}.gz")
            assert set(signalled) == {"django_migrations"}
            for row in before["fleet_lease"].values():
                row["holder"] = ""
            assert every_table() == before
            assert Worker.objects.get(address__in=["json", "sql"], tasks__isnull=True).address == "sql"
            assert repr(Worker.objects.get(address="odd").tasks["é🙂"]) == repr(odd["é🙂"])
            if connection.vendor == "postgresql":
                assert_sequences_are_past_their_rows(before)
            run("backup", tmp_path / f"{number + 1}.gz")
            report = herd.cycle()
            assert (report.ran, report.actions, set(herd.sim.rented)) == (True, [], rented)
            assert Instance.objects.present().ours().count() == len(rented) == 2
            assert len(herd.sim.calls_to(Call.CREATE)) == 3


def assert_sequences_are_past_their_rows(tables):
    with connection.cursor() as cursor:
        for model in apps.get_models(include_auto_created=True):
            if model._meta.auto_field:
                cursor.execute("SELECT nextval(pg_get_serial_sequence(%s, 'id'))", [model._meta.db_table])
                assert cursor.fetchone()[0] > max(tables[model._meta.db_table]), model


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_a_backup_is_of_one_moment_and_holds_up_no_writer(engine, small, db, tmp_path, request, monkeypatch):
    place = tmp_path if engine == "sqlite" else request.getfixturevalue("postgres_url")
    columns = backup._columns

    def write():
        with using(place):
            add_note(8)

    def write_between_machines_and_notes(model):
        if model._meta.db_table == "fleet_note":
            with ThreadPoolExecutor() as pool:
                pool.submit(write).result()
        return columns(model)

    with using(place):
        run("restore", small)
        assert Lease.objects.get().holder == ""
        monkeypatch.setattr(backup, "_columns", write_between_machines_and_notes)
        run("backup", tmp_path / "busy.gz")
        assert Note.objects.count() == 2
    assert unpacked(tmp_path / "busy.gz")[1:] == [
        ["cycle", "", line[2]] if "another" in line else line for line in unpacked(small)[1:]
    ]


def test_a_backup_overwrites_nothing_and_leaves_nothing_when_it_fails(small, db, tmp_path, monkeypatch):
    def fail(number):
        def failing(*arguments):
            raise OSError(number, errno.errorcode[number])

        return failing

    folder = tmp_path / "backups"
    with using(tmp_path):
        assert "No such file or directory" in refusal("backup", folder / "new")
        folder.mkdir()
        assert "nothing to save" in refusal("backup", folder / "new")
    with using(small.parent):
        (folder / "taken").write_text("Mine.")
        assert "already exists" in refusal("backup", folder / "taken")
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", fail(errno.ENOSPC))
            assert "ENOSPC" in refusal("backup", folder / "new")
            patch.setattr("os.fsync", lambda _: (folder / "raced").write_text("Mine."))
            assert "already exists" in refusal("backup", folder / "raced")
        assert {file.name: file.read_text() for file in folder.iterdir()} == {"taken": "Mine.", "raced": "Mine."}
        monkeypatch.setattr("os.link", fail(errno.EPERM))
        run("backup", folder / "no links")
    assert unpacked(folder / "no links")[1:] == unpacked(small)[1:]
    assert len(list(folder.iterdir())) == 3


def test_a_bad_file_gets_one_line_and_changes_nothing(small, db, tmp_path):
    whole, (header, *body) = small.read_bytes(), unpacked(small)
    foreign, damaged, newer = "is not a backup", "cut short or damaged", "a newer Proofherd"
    cases = [
        (b"", foreign),
        (b"[]", foreign),
        ((small.parent / "proofherd.sqlite3").read_bytes(), foreign),
        (packed([{"model": "auth.user"}]), foreign),
        (gzip.compress(b"[" * 100_000), foreign),
        (whole[: len(whole) // 2], damaged),
        (whole[:-1], damaged),
        (whole[:-8] + bytes(4) + whole[-4:], damaged),
        (whole + whole, damaged),
        (packed([header, *body[:-1]]), damaged),
        (packed([header, *(line for line in body if "Loud." not in line)]), damaged),
        (packed([header, *body[1:]]), damaged),
        (packed([header | {"proofherd_backup": 2}]), newer),
        (packed([header | {"migrations": [*header["migrations"], ["fleet", "9999_later"]]}, *body]), newer),
    ]
    with using(tmp_path):
        for content, cause in cases:
            (tmp_path / "bad").write_bytes(content)
            assert cause in refusal("restore", tmp_path / "bad"), content[:40]
        assert "No such file" in refusal("restore", tmp_path / "absent")
        assert "Is a directory" in refusal("restore", tmp_path)
        os.mkfifo(tmp_path / "pipe")
        with open(tmp_path / "pipe", "rb+", buffering=0):  # A writer, or opening it would wait for one.
            assert "is a pipe" in refusal("restore", tmp_path / "pipe")
        assert connection.introspection.table_names() == []


def test_rows_arrive_together_or_not_at_all_and_never_over_data(small, db, postgres_url, tmp_path):
    text = gzip.decompress(small.read_bytes())
    faults = {
        "a row of fleet_note: value too long": text.replace(b'"ada"', b'"%s"' % (b"a" * 151)),
        "a row of fleet_note: PostgreSQL text fields cannot contain NUL": text.replace(b"Loud.", rb"\u0000"),
        "violates foreign key": text.replace(b'[7,"","neutral"', b'[8,"","neutral"'),
    }
    with using(postgres_url):
        call_command("migrate", verbosity=0)
        Status.get()  # As `doctor` does.
        unused = every_table()
        for cause, content in faults.items():
            (tmp_path / "bad").write_bytes(gzip.compress(content))
            assert cause in refusal("restore", tmp_path / "bad")
            assert every_table() == unused
        run("restore", small)
        add_note(9)
        used = every_table()
        assert "already holds data" in refusal("restore", small)
        assert every_table() == used


def test_a_later_release_saves_this_database_and_restores_this_backup(small, db, tmp_path, settings, monkeypatch):
    later = shutil.copytree(Path(fleet.migrations.__file__).parent, tmp_path / "later_migrations")
    (later / "9999_later.py").write_text(LATER_MIGRATION.format(max(later.glob("0*.py")).stem))
    monkeypatch.syspath_prepend(tmp_path)
    settings.MIGRATION_MODULES = {"fleet": "later_migrations"}
    with using(small.parent):
        run("backup", tmp_path / "before migrating.gz")
    with using(tmp_path):
        call_command("migrate", verbosity=0)  # So it must first go back.
        run("restore", tmp_path / "before migrating.gz")
        assert connection.cursor().execute("SELECT words FROM fleet_note").fetchall() == [("Loud. Migrated.",)]
        settings.MIGRATION_MODULES = {}
        assert "a newer Proofherd" in refusal("backup", tmp_path / "by an older release.gz")


def test_rentals_made_since_an_old_backup_are_alerted_on_left_alone_and_can_be_adopted(make_herd, tmp_path):
    with using(tmp_path / "lost"):
        call_command("migrate", verbosity=0)
        herd = make_herd(demand=100, policy={"target_rate": 100})
        run("backup", tmp_path / "old.gz")
        herd.boot()
    addresses = {id: contract.env["CURIO_LISTEN"] for id, contract in herd.sim.rented.items()}
    stranger = herd.sim.add_foreign_instance("proofherd-like")
    with using(tmp_path / "new"):
        assert "paused=true" in run("restore", tmp_path / "old.gz")
        herd.policy(paused=True)
        tasks.monitor()
        alert = herd.alerts["strays"]
        assert (alert.severity, len(addresses), f"instance {stranger}" in alert.text) == ("critical", 2, False)
        assert "bill $0.96/h" in alert.text
        assert {row.vast_id for row in Instance.objects.present().filter(ours=False)} == {*addresses, stranger}
        for id, address in addresses.items():
            assert f"instance {id} (Curio address {address})" in alert.text
            assert adoption.adopt(herd.outside, id, address).instance.ours
        herd.policy(paused=False)
        tasks.monitor()
        assert ("strays" in herd.alerts, herd.run(minutes=5), set(herd.sim.rented)) == (False, [], set(addresses))
