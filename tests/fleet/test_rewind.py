"""A manager whose clock is wrong, and is later put right."""

import math
from dataclasses import replace
from datetime import timedelta

import pytest

from fleet.models import Action
from sim.simulator import Call, Fail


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
