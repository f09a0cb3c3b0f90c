from datetime import UTC, datetime, timedelta
from math import pi, sin

from fleet.rules.demand import Demand, DemandState
from fleet.rules.outlook import as_yesterday
from fleet.rules.planner import plan
from fleet.rules.policy import Policy
from fleet.rules.record import Config, Record
from fleet.rules.state import FleetState, InstanceState, Phase
from vast import Offer

NOW = datetime(2026, 1, 5, tzinfo=UTC)


def fleet(rates, *, waiting=0, market=False, arriving=200, outlook=(), **policy):
    """Measured workers at $0.50/h, under `follow`."""
    configs = [Config(n, "RTX 4090", 1) for n in range(1, len(rates) + 1)]
    records = {c: Record().plus(NOW, proofs=10 * rate, busy_hours=10) for c, rate in zip(configs, rates, strict=True)}
    since = NOW - timedelta(hours=10)
    return FleetState(
        NOW,
        Policy().changed({"sizing": "follow", "image": "x", **policy}),
        Demand(DemandState.ACTIVE, "", arriving, arriving, waiting=waiting, sustained=True, market=market),
        NOW,
        tuple(InstanceState(c[0], c[0], c, Phase.WORKING, since, 0.5, 0.06, 0.003, heartbeat_at=NOW) for c in configs),
        records,
        outlook=outlook,
    )


def steps(state, price=0.5):
    return [(step.kind, step.cause) for step in plan(state, [Offer(9, 9, "RTX 4090", 1, price)]).steps]


def test_own_sectors_may_wait_within_the_limit_but_market_jobs_never_do():
    assert steps(fleet([60, 60, 60], waiting=100)) == []
    assert steps(fleet([60, 60, 60], waiting=400)) == [("launch", "demand")]
    assert steps(fleet([60, 60, 60], waiting=6, market=True)) == [("launch", "demand")]
    assert steps(fleet([60, 60, 60], waiting=6, max_wait_minutes=0)) == [("launch", "demand")]


def test_a_challenger_boots_only_if_it_should_win_after_its_start_up():
    assert steps(fleet([70, 70, 70]), price=0.45) == []
    assert steps(fleet([70, 70, 70]), price=0.30) == [("launch", "challenge")]
    assert steps(fleet([70, 70, 70], challengers=False), price=0.30) == []
    assert steps(fleet([70, 70, 70], max_instances=3), price=0.30) == []


def test_yesterday_is_a_guide_only_while_today_matches_it():
    hours = [280 + 190 * sin(2 * pi * -back / 24) for back in range(48)]
    assert as_yesterday(hours)[5] == hours[18]
    assert as_yesterday([0, 0, *hours[2:]]) == ()
    assert as_yesterday(hours[:26]) == ()


def test_a_worker_is_parked_only_if_the_next_peak_comes_soon_enough():
    def released(quiet_hours):
        return steps(fleet([70, 69], arriving=50, outlook=(50,) * quiet_hours + (140,) * (24 - quiet_hours)))

    assert released(6) == [("stop", "surplus")]
    assert released(20) == [("destroy", "surplus")]
