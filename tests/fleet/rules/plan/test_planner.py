"""Demand in, rentals out, through the real cycle."""

import pytest

from fleet.models import Alert, Instance
from sim.simulator import Call, ClusterSettings, Machine


def kinds(actions):
    return [(action.kind, action.outcome) for action in actions]


def test_it_rents_up_to_the_target_waits_for_the_boots_and_releases_after_an_idle_hour(make_herd):
    herd = make_herd(policy={"sizing": "target"})
    herd.sim.advance(hours=1)
    assert kinds(herd.cycle().actions) == [("launch", "done")] * 10  # 9 give 495 proofs/h

    assert herd.run(minutes=50, every=10) == []
    assert herd.sim.live == []
    assert herd.run(hours=3, every=10) == []
    assert len(herd.sim.live) == 10
    assert not Alert.objects.exists()

    herd.sim.set_demand(0)
    assert herd.run(minutes=50, every=10) == []
    herd.run(hours=1, every=10)
    assert herd.sim.live == []
    assert herd.sim.dph == pytest.approx(10 * 0.06)  # parked: their disks alone


def test_follow_rents_for_the_flow_and_not_for_the_target(make_herd):
    herd = make_herd(demand=100, policy={"sizing": "follow"}).boot()
    assert 2 <= len(herd.sim.rented) <= 3


def test_a_fleet_that_sits_unused_under_target_raises_an_alert(make_herd):
    herd = make_herd(demand=60).boot()
    herd.run(hours=1, every=10)
    assert "sizing=follow" in herd.alerts["unused"].text


def test_a_burst_that_the_present_workers_will_clear_rents_nothing(make_herd):
    herd = make_herd(demand=0)
    herd.sim.add_foreign_worker(rate=60)
    herd.sim.advance(minutes=10)
    herd.sim.add_burst(8)
    assert herd.cycle().actions == []
    assert herd.run(hours=1) == []
    assert herd.sim.world.served == 8
    assert herd.sim.calls_to(Call.SEARCH) == []


def test_thousands_of_tasks_that_are_not_proofs_rent_nothing(make_herd):
    herd = make_herd(demand=0)
    herd.sim.add_tasks(5000, "TreeRC")
    assert herd.run(hours=1, every=10) == []
    assert herd.state.demand.state == "idle"


def test_a_backlog_with_no_worker_gets_what_clears_it_and_no_more(make_herd):
    herd = make_herd(demand=0)
    herd.sim.add_burst(8, minutes_old=20)
    assert kinds(herd.cycle().actions) == [("launch", "done")]
    herd.run(hours=2, every=10)
    assert herd.sim.world.served == 8
    assert herd.sim.live == []


def test_workers_that_are_not_ours_count_as_capacity_and_belong_to_no_machine(make_herd):
    herd = make_herd()
    herd.sim.add_foreign_worker(rate=300)
    herd.sim.advance(hours=2)
    herd.cycle()
    assert 240 < herd.state.other_rate <= 300
    assert len(herd.sim.rented) in (4, 5)
    assert sum(Instance.objects.values_list("proofs", flat=True)) == 0


def test_min_instances_are_kept_with_no_demand(make_herd):
    herd = make_herd(demand=0, policy={"min_instances": 2})
    herd.run(hours=3, every=10)
    assert len(herd.sim.live) == len(herd.sim.calls_to(Call.CREATE)) == 2


@pytest.mark.slow
def test_a_scout_looks_at_an_unseen_market_and_leaves_after_an_idle_hour(make_herd):
    herd = make_herd(demand=0, cluster=ClusterSettings(market=True))
    [scout] = herd.cycle().actions
    assert scout.cause == "scout"
    herd.run(minutes=110, every=10)
    assert len(herd.sim.live) == 1
    herd.run(minutes=30, every=10)
    assert herd.sim.live == []
    assert [(action.kind, action.cause) for action in herd.run(minutes=60, every=10)] == [("start", "scout")]
    herd.run(minutes=40, every=10)
    assert herd.sim.live == []  # Parked, it has no boot to repay, so it takes only a short look.


@pytest.mark.slow
def test_follow_grows_while_the_markets_queue_stays_full(make_herd):
    herd = make_herd(demand=200, cluster=ClusterSettings(market=True), policy={"sizing": "follow"})
    herd.run(hours=8, every=10)
    assert 4 <= len(herd.sim.live) <= 7


@pytest.mark.slow
def test_the_plan_takes_a_proven_machine_over_a_cheaper_one_with_errors(make_herd):
    machines = [Machine(1, price=0.50), Machine(2, price=0.43)]
    herd = make_herd(demand=0, machines=machines, policy={"min_instances": 2, "park_hours": 0})
    herd.cycle()
    herd.run(minutes=70, every=10)
    addresses = dict(Instance.objects.values_list("machine", "curio_address"))
    for day in range(10):
        herd.sim.advance(hours=19)
        herd.sim.write_history(addresses[1], 1000)
        if day == 9:
            herd.sim.write_history(addresses[2], 100, errors=5, minutes_ago=240)
        herd.cycle()
    herd.policy(min_instances=0)
    herd.run(hours=2, every=20)
    assert sorted(Instance.objects.values_list("machine", "proofs", "errors")) == [(1, 10_000, 0), (2, 100, 5)]
    assert herd.sim.rented == {}

    herd.policy(min_instances=1)
    [launch] = herd.cycle().actions
    assert launch.machine_id == 1
    assert "proofs and 0 errors on record" in launch.reason


def test_nothing_launches_until_an_image_is_set(make_herd):
    herd = make_herd(policy={"image": ""})
    assert herd.run(hours=1, every=20) == []
    assert herd.sim.calls_to(Call.CREATE) == []
