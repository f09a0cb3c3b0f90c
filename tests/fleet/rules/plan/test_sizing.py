from datetime import UTC, datetime, timedelta
from math import pi, sin

from fleet.rules.concerns import concerns
from fleet.rules.demand import Demand, DemandState
from fleet.rules.lifecycle import Life, Phase
from fleet.rules.plan.outlook import as_yesterday
from fleet.rules.plan.planner import plan
from fleet.rules.policy import Policy
from fleet.rules.record import Config, Record
from fleet.rules.sales import FULL_FOR, Sales
from fleet.rules.state import FleetState, InstanceState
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
        tuple(
            InstanceState(c[0], c[0], c, Life(Phase.WORKING, since), 0.5, 0.06, 0.003, heartbeat_at=NOW)
            for c in configs
        ),
        records,
        outlook=outlook,
    )


def steps(state, price=0.5):
    return [(step.kind, step.cause) for step in plan(state, [Offer(9, 9, "RTX 4090", 1, price)]).steps]


def test_own_sectors_may_wait_within_the_limit_but_market_jobs_never_do():
    assert steps(fleet([60, 60, 60], waiting=100)) == []
    assert steps(fleet([60, 60, 60], waiting=400)) == [("launch", "demand")]
    selling = fleet([60, 60, 60], waiting=6, market=True)
    assert steps(selling) == []  # The queue may be full only for a moment.
    selling.sales = Sales(full_since=NOW - FULL_FOR)
    assert steps(selling) == [("launch", "demand")]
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


def test_the_worker_that_is_challenged_is_the_one_that_then_goes():
    """The market's intake stays where it is, so the dearest worker is not the first in line if it owns that."""

    def contest(rates):
        state = fleet(rates, market=True, arriving=140)
        state.instances[0].intake = True
        return plan(state, [Offer(9, 9, "RTX 4090", 1, 0.30)]).steps

    [challenge] = contest([45, 55, 70])
    assert challenge.reason.startswith("A challenger to instance 2,")
    [release] = contest([45, 55, 70, 70])
    assert (release.cause, release.instance.id) == ("surplus", 2)


def test_no_challenger_boots_that_beats_only_the_owner_of_the_intake():
    state = fleet([45, 60, 60], market=True, arriving=140)
    state.instances[0].intake = True
    assert steps(state, price=0.45) == []
    state.instances[0].intake = False
    assert steps(state, price=0.45) == [("launch", "challenge")]


def test_a_newcomer_is_not_let_go_in_place_of_a_dearer_worker_that_cannot_be_spared_yet():
    state = fleet([120, 30, 60], arriving=140)
    state.instances[0].dph = 2.5
    assert [step.instance.id for step in plan(state).steps] == [2]
    state.instances[1].life = Life(Phase.WORKING, NOW - timedelta(hours=1))
    assert plan(state).steps == []


def test_the_budget_sustains_rent_and_traffic_together():
    def planned(download_per_gb):
        state = fleet([60, 60, 60], waiting=400, daily_budget=53)
        for instance in state.instances:
            instance.download_per_gb = download_per_gb
        return plan(state, [Offer(9, 9, "RTX 4090", 1, 0.5)]), state

    assert len(planned(0)[0].steps) == 1
    assert "with traffic is more than daily_budget" in planned(0.02)[0].obstacle
    over, state = planned(0.08)
    assert [concern.key for concern in concerns(state, over)] == ["unsustainable"]


def test_two_slices_of_one_machine_are_never_planned_together():
    slices = [Offer(8, 9, "RTX 4090", 1, 0.4), Offer(9, 9, "RTX 4090", 2, 0.6), Offer(10, 10, "RTX 4090", 1, 0.9)]
    assert sorted(step.offer.machine_id for step in plan(fleet([20]), slices).steps) == [9, 10]
