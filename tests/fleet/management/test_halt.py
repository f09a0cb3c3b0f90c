from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError
from django.db import OperationalError

import curio
from fleet.gate import halt_orders
from fleet.models import Halt, Instance, Status
from fleet.operator.input_checks import Invalid
from sim.clock import ScaledClock
from sim.curio_db import SqliteCluster
from sim.simulator import Simulator
from tests.support.command import proofherd
from tests.support.orders import command, three_workers

MONTHS_END = datetime(2026, 12, 31, 11, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2h", "2026-12-31 13:12"),
        ("in 90 minutes", "2026-12-31 12:42"),
        ("tomorrow 9:00", "2027-01-01 09:00"),
        ("9:00", "2027-01-01 09:00"),
        ("9am", "2027-01-01 09:00"),
        ("18:30", "2026-12-31 18:30"),
        ("14:00 +02:00", "2026-12-31 12:00"),
        ("2027-02-03T09:00+02:00", "2027-02-03 07:00"),
        ("2027-02-03T09:00:00.5Z", "2027-02-03 09:00"),
        ("2027-02-03", "2027-02-03 00:00"),
    ],
)
def test_a_time_is_read_as_people_type_it(db, text, meant):
    assert f"{halt_orders.moment(text, MONTHS_END):%Y-%m-%d %H:%M}" == meant


@pytest.mark.parametrize("text", ["2", "soon", "2 hours ago", "2001-01-01", "9" * 20 + "h", "25:00", "a\0b", "h" * 999])
def test_what_is_not_a_time_to_come_is_refused(db, text):
    with pytest.raises(Invalid):
        halt_orders.moment(text, MONTHS_END)


def test_a_halt_waits_for_window_post_and_with_now_warns_before_it_cuts(make_herd, monkeypatch):
    herd = three_workers(make_herd)
    herd.sim.add_tasks(1, "WdPost", owner=(busy := herd.sim.live[0]))
    said = command("halt", "--until", "2h")
    assert f"It waits for WindowPoSt or a message being sent: WdPost on instance {busy}." in said
    assert "yet to confirm the stop of 3 instances" in said
    assert Halt.objects.get().until - Halt.objects.get().created_at <= timedelta(hours=2)

    output, told, stop = StringIO(), [], herd.outside.vast.stop
    monkeypatch.setattr(herd.outside.vast, "stop", lambda id: (told.append(output.getvalue()), stop(id))[1])
    assert "The disks still bill" in command("halt", "--now", output=output)
    assert f"It cuts off WindowPoSt or a message being sent: WdPost on instance {busy}." in told[0]


def test_a_terminal_asks_then_waits_for_the_confirmation_and_resume_tells_the_plan(make_herd, monkeypatch):
    herd = three_workers(make_herd)
    for typed in ("", "\n", "no\n"):
        with pytest.raises(CommandError, match="Nothing was changed"):
            command("halt", typed=typed)
    assert not Halt.objects.exists()
    monkeypatch.setattr(
        herd.clock, "sleep", lambda seconds: (herd.clock.advance(timedelta(seconds=seconds)), herd.sync())
    )
    assert "that no GPU bills" in command("halt", typed="y\n")
    assert set(Instance.objects.values_list("phase", flat=True)) == {"stopped"}
    assert "The plan will start 3 instances" in command("resume")
    assert command("resume") == "The fleet is not halted.\n"
    herd.policy(mode="observe")
    command("halt")
    assert "does nothing during observe mode" in command("resume")


def test_with_curio_down_a_halt_says_that_it_cannot_tell(make_herd, monkeypatch):
    def down(*args, **options):
        raise curio.CurioError("Curio is down")

    herd = three_workers(make_herd)
    monkeypatch.setattr(herd.outside.curio, "read", down)
    assert "cannot tell if it cuts off WindowPoSt" in command("halt")
    assert not Instance.objects.filter(phase__in=("working", "draining"))


def test_a_bad_time_exits_2_and_a_halt_that_cannot_be_stored_exits_1_with_what_was_done(make_herd, monkeypatch):
    def full(*args, **options):
        raise OperationalError("database or disk is full")

    three_workers(make_herd)
    with pytest.raises(CommandError, match="not a time") as raised:
        command("halt", "--until", "soon")
    assert raised.value.returncode == 2
    monkeypatch.setattr(Halt, "save", full)
    with pytest.raises(CommandError, match=r"not stored.*accepted the stop of 3") as raised:
        command("halt")
    assert raised.value.returncode == 1


def test_a_halt_needs_no_address_for_curio(tmp_path):
    now, home = datetime.now(UTC), tmp_path / "home"
    sim = Simulator(SqliteCluster(tmp_path / "curio.db"), ScaledClock(now, now, 1))
    proofherd("migrate", home=home)
    with sim.serve() as url:
        halted = proofherd("halt", home=home, VAST_URL=url, VAST_API_KEY=sim.api_key)
    sim.db.close()
    assert (halted.returncode, "The fleet was halted" in halted.stdout, "Traceback" in halted.stderr) == (
        0,
        True,
        False,
    )


def test_a_move_names_what_it_loses_sight_of(make_herd, monkeypatch):
    herd = three_workers(make_herd)
    assert "and so is the key" in command("account", "--move")
    monkeypatch.setattr(herd.outside.vast, "account_id", lambda: 777)
    said = command("account")
    assert ("loses sight of 3 instances" in said, str(herd.sim.live[0]) in said) == (True, True)
    with pytest.raises(CommandError):
        command("account", "--move", typed="n\n")
    assert Status.get().account_id != 777
    assert "now on Vast.ai account 777" in command("account", "--move")
    assert Status.get().account_id == 777
