import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from proofherd import database
from tests.support.command import MANAGE, PATIENCE_SECONDS, clean_env

WRITERS, ROUNDS = 4, 15
# Forked, so that they set off together. Each does what `serve` does first, then reads and writes as the manager does.
SCRIPT = f"""
import multiprocessing, django, django.db.backends.sqlite3.base

def write(name):
    together.wait()
    django.setup()
    from fleet import clock, leases, logs, notes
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
