"""The plan prepares for the schedule, through the real cycle. A machine boots in an hour, and proves 55 an hour."""

from datetime import timedelta

from fleet.gate import halts
from fleet.models import Halt, current_policy
from fleet.operator import schedule
from sim.simulator import Machine
from tests.support.orders import three_workers

HOUR = timedelta(hours=1)


def add(herd, start, end, **values):
    now = herd.clock.now()
    return schedule.add(values, "ada", now, starts_at=now + start * HOUR, ends_at=now + end * HOUR)


def kinds(actions):
    return [action.kind for action in actions]


def idle(make_herd, **policy):
    return make_herd(demand=0, machines=[Machine(id) for id in range(1, 6)], policy=policy)


def test_workers_are_live_when_a_window_opens_and_stay_parked_for_the_next(make_herd):
    herd = idle(make_herd)
    row = add(herd, 4, 5, min_instances=2)
    assert herd.cycles(100) == []
    launches = herd.cycles(10)
    assert kinds(launches) == ["launch"] * 2
    assert f"min_instances is 2 from Mon 05 Jan 2026, 04:00 UTC ({row})" in launches[0].reason
    assert herd.cycles(65, 30, 30) == []  # Demand is idle all along.
    assert (len(herd.sim.live), current_policy().min_instances) == (2, 0)
    assert herd.cycles(10) == []
    assert kinds(herd.cycles(60)) == ["stop"] * 2

    herd.policy(park_hours=1)  # One is kept past that time, since a window will soon want it.
    add(herd, 4, 5, min_instances=1)
    assert kinds(herd.cycles(5, 5, 70)) == ["destroy"]
    assert kinds(herd.cycles(30)) == ["start"]


def test_a_raised_target_is_booted_ahead_and_kept_but_a_lowered_one_holds_to_its_end(make_herd):
    herd = three_workers(make_herd)
    add(herd, 2, 3, target_rate=260)
    launches = herd.cycles(5)
    assert kinds(launches) == ["launch"] * 2
    assert "target_rate is 260 from" in launches[0].reason
    assert herd.cycles(65, 25, 20) == []
    assert (len(herd.sim.live), current_policy().target_rate) == (5, 150)
    herd.cycles(10)
    add(herd, 0, 0.5, target_rate=200)
    assert kinds(herd.cycles(5)) == ["stop"]


def test_it_boots_within_the_mode_and_every_limit_in_force_meanwhile(make_herd):
    herd = idle(make_herd, mode="observe", max_instances=3)
    add(herd, 2, 3, min_instances=5, max_instances=5, mode="auto")
    assert [action.outcome for action in herd.cycles(1)] == ["observed"] * 3
    herd.policy(mode="auto")
    lower = add(herd, 1, 1.5, max_instances=2)
    assert kinds(herd.cycles(1)) == ["launch"] * 2
    schedule.cancel(lower, "ada", herd.clock.now())
    assert kinds(herd.cycles(1, 1)) == ["launch"]
    assert kinds(herd.cycles(120)) == ["launch"] * 2


def test_nothing_is_rented_that_a_lower_limit_would_stop_before_it_had_booted(make_herd):
    herd = idle(make_herd, min_instances=3)
    add(herd, 0.5, 9, max_instances=1, min_instances=1)
    assert kinds(herd.cycles(1)) == ["launch"]


def test_no_scheduled_change_ends_a_halt(make_herd):
    herd = idle(make_herd)
    add(herd, 1, 2, min_instances=2, mode="auto", paused=False)
    halts.halt(herd.outside, "ada")
    assert herd.cycles(5, 60) == []
    assert current_policy().min_instances == 2
    assert herd.cycles(60) == []
    assert Halt.current(herd.clock.now())
