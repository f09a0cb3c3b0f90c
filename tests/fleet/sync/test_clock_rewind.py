"""A manager whose clock is wrong, and is later put right."""

import math
from dataclasses import replace
from datetime import timedelta

import pytest

from fleet.models import Action
from sim.simulator import Call, Fail
from tests.fleet.gate.test_gate import OPERATOR, launch
from tests.fleet.rules.test_health import unreachable


class WrongClock:
    def __init__(self, herd, hours):
        self.true, self.ahead, self.sleep = herd.clock, timedelta(hours=hours), herd.clock.sleep
        herd.outside = replace(herd.outside, clock=self)
        herd.outside.curio.database.skew = lambda: -self.ahead

    def now(self):
        return self.true.now() + self.ahead


@pytest.fixture
def two(make_herd):
    return make_herd(demand=100, policy={"target_rate": 100, "daily_budget": 26}).boot()


@pytest.mark.parametrize("hours", [4, 26, -4])
def test_a_clock_that_is_hours_off_holds_the_fleet_and_says_why(two, hours):
    fleet, clock = two.sim.live, WrongClock(two, hours)
    assert two.run(minutes=10) == []
    assert f"clock is {abs(hours)}.0 hours off" in two.alerts["curio_unreadable"].text
    clock.ahead = timedelta()
    assert two.run(minutes=10) == []
    assert (two.sim.live, two.state.demand.state) == (fleet, "active")


def test_nothing_is_rented_while_the_clock_is_known_to_be_off(two):
    WrongClock(two, -26)
    assert launch(two, 9, OPERATOR).rule == 1


@pytest.mark.parametrize("how", [None, Fail.TIMEOUT], ids=["rented", "never made"])
def test_a_launch_under_a_clock_a_day_behind_does_not_later_count_as_a_days_rent(two, how):
    two.policy(daily_budget=10, paused=True)
    clock = WrongClock(two, -26)
    reader = two.outside.curio
    working, reader.database = reader.database, unreachable()  # So nothing shows that the clock is off.
    if how:
        two.sim.fail_next(Call.CREATE, how)
    assert launch(two, 9, OPERATOR).rule is None
    clock.ahead, reader.database = timedelta(), working
    two.run(minutes=5)
    assert two.state.spent_24h == pytest.approx(two.sim.bill, abs=0.6)  # Its download is booked a day early.


@pytest.mark.parametrize("in_mid_pass", [False, True])
def test_a_reboot_asked_for_at_a_time_still_to_come_is_repeated_and_then_given_up_on(two, in_mid_pass):
    dead, clock = two.sim.live[0], WrongClock(two, 1)
    two.sim.crash(dead)
    two.sim.fail_next(Call.REBOOT, Fail.BAD_KEY, math.inf)
    two.run(minutes=10)
    assert Action.objects.get(kind="restart").outcome == "unconfirmed"

    def put_right():
        clock.ahead = timedelta()
        return clock.ahead

    two.outside.curio.database.skew = put_right
    two.monitor() if in_mid_pass else put_right()
    two.sim.stop_failing()
    two.run(minutes=10)
    assert Action.objects.get(kind="restart").outcome == "done"
    two.run(minutes=30, every=10)
    assert dead not in two.sim.rented
