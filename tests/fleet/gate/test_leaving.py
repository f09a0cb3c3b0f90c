"""Draining, parking and rolling out a new image."""

from dataclasses import replace

import pytest

from curio.web import Web
from fleet.gate import Asker, Request, act
from fleet.models import Action, Instance, Machine
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Kind
from sim.simulator import Call

OLD, NEW = "example/worker:1", "example/worker:2"


def fleet_of(make_herd, count, **options):
    policy = {"target_rate": 52 * count, **options.pop("policy", {})}
    return make_herd(demand=45 * count, policy=policy, **{"reports": True, **options}).boot()


def remove(herd, vast_id, kind=Kind.DESTROY, override=False):
    return act(herd.outside, Request(kind, "a test", vast_id), Asker(Actor.OPERATOR, "operator", override=override))


def node(herd, vast_id):
    herd.sim.sync()
    return herd.sim.cluster.nodes[herd.instance(vast_id).curio_address]


def proofs_held(herd, vast_id):
    return [task for task in herd.sim.cluster.proofs if task.owner is node(herd, vast_id)]


def images(herd):
    return sorted(contract.image for contract in herd.sim.rented.values())


@pytest.mark.parametrize("web", ["working", "missing", "down"])
def test_a_busy_worker_is_cordoned_and_goes_only_when_its_proofs_are_done(make_herd, web):
    herd = fleet_of(make_herd, 2, web=web == "working")
    if web == "down":
        herd.outside = replace(herd.outside, web=Web("http://127.0.0.1:1"))
    leaving = herd.sim.live[0]  # It also holds bg:PShareRequest, which never yields.
    action = remove(herd, leaving)
    assert action.outcome == "draining"
    herd.monitor()
    assert node(herd, leaving).cordoned
    assert proofs_held(herd, leaving)
    assert leaving in herd.sim.rented

    herd.run(minutes=10)
    action.refresh_from_db()
    assert action.outcome == "done"
    assert leaving not in herd.sim.rented


def test_a_worker_that_cannot_be_drained_goes_at_the_deadline(make_herd):
    herd = fleet_of(make_herd, 2, web=False, reports=False)
    leaving = herd.sim.live[0]
    remove(herd, leaving)
    herd.run(minutes=15)
    assert leaving in herd.sim.rented
    herd.run(minutes=10)
    assert leaving not in herd.sim.rented


def test_no_deadline_interrupts_a_window_post_but_an_operator_can_insist(make_herd):
    herd = fleet_of(make_herd, 2)
    leaving = herd.sim.live[0]
    action = remove(herd, leaving)
    herd.sim.add_tasks(1, "WdPost", owner=leaving)
    herd.run(minutes=40, every=10)
    action.refresh_from_db()
    assert (action.outcome, action.result) == ("draining", "Waiting for its deadline-bound work.")
    assert remove(herd, leaving, override=True).outcome == "done"


def test_a_parked_instance_is_started_before_any_new_one_and_uncordoned(make_herd):
    herd = fleet_of(make_herd, 2)
    herd.policy(target_rate=50)
    herd.run(minutes=10)
    parked = Instance.objects.get(phase__in=["stopping", "stopped"]).vast_id
    herd.run(minutes=5)
    assert herd.sim.dph == pytest.approx(0.48 + 0.06)
    # As when no other node was alive to delete its row, which keeps its cordon.
    herd.policy(target_rate=104)
    assert [action.kind for action in herd.run(minutes=20)] == ["start"]
    herd.outside.web.cordon(node(herd, parked).id)
    Instance.objects.filter(vast_id=parked).update(cordoned_at=herd.clock.now())
    herd.run(minutes=10)
    assert not node(herd, parked).cordoned
    assert proofs_held(herd, parked)
    assert len(herd.sim.calls_to(Call.CREATE)) == 2


def test_a_parked_instance_whose_gpu_is_taken_is_given_up_at_once(make_herd):
    herd = fleet_of(make_herd, 2)
    herd.policy(target_rate=50)
    herd.run(minutes=20)
    parked = Instance.objects.get(phase="stopped")
    herd.sim.take_machine(parked.machine_id)
    herd.policy(target_rate=104)
    assert [(a.kind, a.outcome) for a in herd.cycle().actions] == [("start", "failed"), ("launch", "done")]
    [destroy] = herd.monitor()
    assert "another renter has its GPU" in destroy.reason
    assert parked.vast_id not in herd.sim.rented
    assert Machine.objects.get(id=parked.machine_id).failures == 0


@pytest.mark.parametrize(("park_hours", "kept"), [(0, 0), (2, 2), pytest.param(48, 8.8, marks=pytest.mark.slow)])
def test_parking_ends_at_park_hours_or_once_it_costs_more_than_it_saves(make_herd, park_hours, kept):
    herd = fleet_of(make_herd, 2, policy={"park_hours": park_hours})
    herd.policy(target_rate=50)
    herd.run(minutes=15)
    herd.run(hours=max(0, kept - 0.7), every=30)
    assert len(herd.sim.rented) == (2 if kept else 1)
    herd.run(hours=1.5, every=30)
    assert len(herd.sim.rented) == 1


@pytest.mark.parametrize("max_instances", [pytest.param(20, marks=pytest.mark.slow), 5])
def test_a_new_image_goes_to_one_canary_and_then_to_the_rest_a_few_at_a_time(make_herd, max_instances):
    herd = fleet_of(make_herd, 5, policy={"max_instances": max_instances})
    herd.policy(image=NEW)
    herd.run(minutes=60, every=10)
    assert images(herd).count(NEW) == 1
    for _ in range(48):
        herd.run(minutes=10, every=10)
        assert 4 <= len(herd.sim.live) <= len(herd.sim.rented) <= 9
        if OLD not in images(herd):
            break
    herd.run(minutes=80, every=10)
    assert images(herd) == [NEW] * 5


def test_a_failed_canary_stops_the_rollout_and_growth_uses_the_image_that_works(make_herd):
    herd = fleet_of(make_herd, 2)
    herd.policy(image=NEW)
    herd.sim.fail_image_pull()
    herd.run(minutes=60, every=10)
    assert "could not pull the image" in herd.alerts["canary"].text
    herd.policy(target_rate=156)
    herd.run(minutes=10)
    assert images(herd) == [OLD] * 3
    assert Action.objects.filter(cause="rollout").count() == 1
