"""Limits, halt and kill work whatever else fails."""

import gzip
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection

import curio
from fleet.gate import halts
from fleet.money import account_credit
from fleet.operator import channels, notices, overrides
from fleet.rules.lifecycle import Kind
from fleet.sync import vast_listing
from sim.clock import ScaledClock
from sim.curio_db import SqliteCluster
from sim.simulator import Call, Simulator
from tests.fleet.gate.test_gate import INSISTING, ask
from tests.releases.test_releases import FOLDER as RELEASES
from tests.support.command import MANAGE, clean_env, proofherd


def breaking(owner, name):
    return lambda patch: patch.setattr(owner, name, lambda *given, **named: 1 / 0)


@contextmanager
def failing_sql(fails, message):
    def wrapper(execute, sql, *rest):
        if fails(sql):
            raise OperationalError(message)
        return execute(sql, *rest)

    with connection.execute_wrapper(wrapper):
        yield


def full_disk():
    return failing_sql(lambda sql: sql.startswith(("INSERT", "UPDATE", "DELETE")), "database or disk is full")


def limit_kill_and_halt(herd):
    herd.stages_may_fail = True
    herd.policy(max_dph=1.1, sizing="follow")
    herd.watch(8)
    assert herd.sim.dph == pytest.approx(1.06)
    herd.run(minutes=5)
    for _ in range(2):
        ask(herd, Kind.DESTROY, min(herd.sim.rented), INSISTING)
    halts.halt(herd.outside, "operator", at_once=True)
    herd.watch(2)
    assert herd.sim.dph == pytest.approx(0.12)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("the schedule", breaking(overrides, "keep_up")),
        ("listing Vast.ai's instances", breaking(vast_listing, "reconcile")),
        ("reading Curio", breaking(curio.Reader, "read")),
        ("reading the credit and charges", breaking(account_credit, "keep_up")),
    ],
)
def test_a_stage_that_fails_is_named_and_holds_up_nothing(three, monkeypatch, name, damage):
    with monkeypatch.context() as patch:
        damage(patch)
        limit_kill_and_halt(three)
        assert f"“{name}” failed (ZeroDivisionError" in three.alerts[f"stage:{name}"].text
    three.watch(1)
    assert f"stage:{name}" not in three.alerts


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("table", "name"), [("trend", "the charts"), ("attempt", "reading our tables")])
def test_so_with_a_corrupt_table_and_the_commands_still_succeed(three, table, name):
    with failing_sql(lambda sql: f'"fleet_{table}"' in sql, "database disk image is malformed"):
        limit_kill_and_halt(three)
        call_command("monitor")
        call_command("cycle")
    assert "malformed" in three.alerts[f"stage:{name}"].text


@pytest.fixture
def sent(monkeypatch, settings):
    bodies, settings.NOTIFY = [], ["json://127.0.0.1:1"]
    monkeypatch.setattr(notices, "_told", {})
    monkeypatch.setattr(channels.Target, "send", lambda self, severity, title, body: not bodies.append(body))
    return bodies


@pytest.mark.django_db(transaction=True)
def test_with_the_disk_full_a_limit_still_stops_and_the_operator_is_told_directly(three, sent, caplog):
    three.policy(max_instances=1, target_rate=500)
    with full_disk():
        for _ in range(4):
            three.sim.advance(minutes=6)
            call_command("cycle")
    assert (three.sim.dph, three.sim.calls_to(Call.DESTROY)) == (pytest.approx(0.52), [])
    assert len(three.sim.calls_to(Call.STOP)) == 2
    assert sum("accepted the stop of 2 instances" in body for body in sent) == 1
    assert len(sent) <= 3
    assert "cannot be written (OperationalError: database or disk is full)" in caplog.text


@pytest.mark.django_db(transaction=True)
def test_with_the_disk_full_a_halt_stops_everything_and_says_that_it_is_not_stored(three):
    with full_disk(), pytest.raises(halts.NotStored, match="accepted the stop of 3 instances"):
        halts.halt(three.outside, "operator", destroy=True)
    three.sim.advance(minutes=2)
    assert three.sim.dph == pytest.approx(0.18)


def test_a_halt_works_when_sqlite_cannot_write_any_file(tmp_path):
    now, home = datetime.now(UTC), tmp_path / "home"
    home.mkdir()
    (home / "proofherd.sqlite3").write_bytes(gzip.decompress((RELEASES / "0.1.0.sqlite3.gz").read_bytes()))
    proofherd("migrate", home=home)
    sim = Simulator(SqliteCluster(tmp_path / "curio.db"), ScaledClock(now, now, 1))
    with sim.serve() as url:
        env = clean_env(home, VAST_URL=url, VAST_API_KEY=sim.api_key, PYTHONDONTWRITEBYTECODE="1")
        command = ["sh", "-c", 'ulimit -f 0 && exec "$@"', "sh", sys.executable, MANAGE, "halt", "--now"]
        halted = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    sim.db.close()
    assert (len(sim.calls_to(Call.STOP)), halted.returncode) == (2, 1)
    assert "the halt is not stored" in halted.stderr
