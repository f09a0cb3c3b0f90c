"""Workers that die, alone or together. No two rules may block each other for ever."""

import pytest

import curio
from fleet.models import Action, Machine
from sim.simulator import Call


@pytest.fixture
def five(make_herd):
    return make_herd(demand=250, policy={"target_rate": 250}).boot()


@pytest.mark.parametrize("max_instances", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_a_fleet_of_one_whose_worker_dies_gets_a_new_one(make_herd, max_instances):
    herd = make_herd(demand=50, policy={"target_rate": 50, "max_instances": max_instances}).boot()
    [dead] = herd.sim.live
    herd.sim.crash(dead)
    actions = herd.run(hours=2)
    assert [action.kind for action in actions][-3:] == ["restart", "destroy", "launch"]
    assert len(herd.sim.live) == 1
    assert dead not in herd.sim.rented


@pytest.mark.slow
def test_a_last_worker_that_beats_but_fails_everything_is_replaced_too(make_herd):
    herd = make_herd(demand=50, policy={"target_rate": 50, "max_instances": 1}).boot()
    [broken] = herd.sim.live
    herd.sim.fail_tasks(broken)
    herd.run(hours=3)
    assert len(herd.sim.live) == 1
    assert broken not in herd.sim.rented


def test_a_short_outage_is_waited_out(five):
    fleet = five.sim.live
    five.sim.cut_tunnel()
    assert five.run(minutes=20) == []
    assert list(five.alerts) == ["outage"]
    five.sim.restore_tunnel()
    assert five.run(minutes=20) == []
    assert five.sim.live == fleet
    assert not five.alerts


@pytest.mark.slow
def test_when_a_probe_proves_the_rest_are_replaced_and_no_machine_is_blamed(five):
    old = five.sim.live
    for vast_id in old:
        five.sim.crash(vast_id)
    assert five.run(minutes=30) == []
    assert [(a.kind, a.cause) for a in five.run(minutes=50)] == [("destroy", "probe"), ("launch", "probe")]
    five.run(minutes=110, every=10)
    assert len(five.sim.live) == 5
    assert not set(old) & set(five.sim.rented)
    assert not Machine.objects.filter(failures__gt=0)


@pytest.mark.slow
def test_a_long_outage_ends_in_stopped_instances_and_the_fleet_returns_with_the_tunnel(five):
    five.sim.cut_tunnel()
    five.run(hours=4, every=10)
    assert Action.objects.filter(kind="stop", cause="hold").count() >= 4
    five.run(hours=3, every=10)
    assert five.sim.dph <= 0.48 + 5 * 0.06  # one probe at a time
    five.sim.restore_tunnel()
    five.run(hours=4, every=10)
    assert len(five.sim.live) == 5
    assert not five.alerts
    assert not Machine.objects.filter(failures__gt=0)


def test_with_curio_unreadable_it_holds_then_stops_and_later_starts_the_same_instances(five):
    fleet = five.sim.live
    reader = five.outside.curio
    working, reader.database = reader.database, unreachable()
    assert five.run(minutes=170, every=10) == []
    assert list(five.alerts) == ["curio_unreadable"]
    five.run(minutes=30, every=10)
    assert five.sim.live == []

    reader.database = working
    five.run(hours=1)
    assert five.sim.live == fleet
    assert len(five.sim.calls_to(Call.CREATE)) == 5


def unreachable():
    return curio.Postgres("postgresql://127.0.0.1:1/none", sleep=lambda seconds: None)


def test_hosts_that_all_go_offline_together_are_an_outage(five):
    for vast_id in five.sim.live:
        five.sim.host_offline(vast_id)
    assert five.run(minutes=25) == []
    assert list(five.alerts) == ["outage"]


def test_an_outage_ends_when_the_workers_prove_again_even_if_they_were_heard_first(five):
    five.policy(paused=True)
    five.sim.cut_tunnel()
    five.run(minutes=40, every=10)
    five.sim.restore_tunnel()
    five.monitor()
    five.run(minutes=10)
    assert "outage" not in five.alerts


def test_a_task_that_nobody_claims_does_not_make_underused_workers_look_collapsed(make_herd):
    herd = make_herd(demand=4, policy={"min_instances": 3}).boot()
    herd.sim.add_tasks(1, "PoRep")
    assert herd.run(minutes=50, every=10) == []
