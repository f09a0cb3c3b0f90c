import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from proofherd.db import database
from proofherd.management.commands.serve import migrate_in_turn
from tests.support.command import MANAGE, PATIENCE_SECONDS, clean_env, proofherd

WRITERS, ROUNDS = 4, 15
# Forked, so that they set off together. Each does what `serve` does first, then reads and writes as the manager does.
SCRIPT = f"""
import multiprocessing, django, django.db.backends.sqlite3.base

def write(name):
    together.wait()
    django.setup()
    from fleet import clock, leases
    from fleet.operator import logs, notes
    from fleet.models import locked
    from proofherd.management.commands.serve import migrate_in_turn

    migrate_in_turn()
    together.wait()
    for round in range({ROUNDS}):
        with leases.lease("cycle"), locked() as status:
            status.last_runner_id += 1
            status.save()
        notes.add(round + 1, name, author=name, by_operator=True, now=clock.now())
        logs.append(None, "test", name, clock.now())
        django.db.connection.close()  # As after each request and task.

forking = multiprocessing.get_context("fork")
together = forking.Barrier({WRITERS}, timeout={PATIENCE_SECONDS})
with forking.Pool({WRITERS}) as pool:
    pool.map(write, map(str, range({WRITERS})), 1)
"""


def test_the_switch_to_wal_waits_where_sqlite_would_not(tmp_path):
    path = tmp_path / "new.sqlite3"
    with closing(sqlite3.connect(path)) as other, closing(sqlite3.connect(path, timeout=PATIENCE_SECONDS)) as ours:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(sqlite3.OperationalError, match="database is locked"):
            ours.execute("PRAGMA journal_mode=WAL")
        database.switch_to_wal(path, sleep=lambda _: other.rollback())
    with closing(sqlite3.connect(path)) as later:
        assert later.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_processes_that_open_a_new_home_together_and_write_are_never_locked_out(tmp_path):
    env = clean_env(tmp_path / "home", DJANGO_SETTINGS_MODULE="proofherd.settings")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=env, cwd=Path(MANAGE).parent, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    with closing(sqlite3.connect(tmp_path / "home" / "proofherd.sqlite3")) as stored:
        counts = "(SELECT COUNT(*) FROM fleet_note), (SELECT COUNT(*) FROM fleet_logline)"
        assert (
            stored.execute(f"SELECT last_runner_id, {counts} FROM fleet_status").fetchone() == (WRITERS * ROUNDS,) * 3
        )


def test_a_migration_that_fails_gives_its_own_cause(tmp_path, postgres_url):
    role = f"guest_{postgres_url.rpartition('/')[2]}"
    with psycopg.connect(postgres_url) as owner:
        owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'planted'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    address = f"postgresql://{role}:planted@{postgres_url.rpartition('@')[2]}"
    done = proofherd("migrate", home=tmp_path / "home", DATABASE_URL=address)
    assert (done.returncode, "permission denied for schema public" in done.stderr) == (2, True), done.stderr


def test_a_database_that_a_later_release_has_migrated_is_refused(db):
    assert database.problem() is None
    MigrationRecorder(connection).record_applied("fleet", "9999_later")
    assert "A newer Proofherd" in database.problem()
    with pytest.raises(ImproperlyConfigured, match="A newer Proofherd"):
        migrate_in_turn()


def test_json_in_any_language_is_kept_in_a_sql_ascii_database(tmp_path, postgres):
    script = (
        "from django.db.models import JSONField; from django.db import connection as c; "
        "field, value = JSONField(), {'place': 'Québec 风扇 🙂'}; "
        "[text] = c.cursor().execute('SELECT %s::text', [field.get_db_prep_save(value, c)]).fetchone(); print(text)"
    )
    address = postgres.new_database("ENCODING SQL_ASCII TEMPLATE template0")
    done = proofherd("shell", "--no-imports", "-c", script, home=tmp_path / "home", DATABASE_URL=address)
    assert done.stdout == '{"place": "Québec 风扇 🙂"}\n', done.stderr
