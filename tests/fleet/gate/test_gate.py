"""The ten rules and the three modes, through the real gate."""

import math

import pytest

import curio
from fleet.gate import Asker, NotWaiting, Request, act, approvals
from fleet.leases import LeaseLost, lease
from fleet.machines import chosen_offers
from fleet.models import Action, Instance, Lease, Machine
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Kind
from sim.simulator import Call, Fail
from sim.simulator import Machine as Box

MODEL, OPERATOR = Asker(Actor.MODEL), Asker(Actor.OPERATOR, "operator")
INSISTING = Asker(Actor.OPERATOR, "operator", override=True)


def ask(herd, kind, instance_id, asker):
    return act(herd.outside, Request(kind, "a test", instance_id), asker)


def launch(herd, machine_id, asker):
    offer = chosen_offers.to_show(herd.outside, chosen_offers.Choice(herd.sim.offer_id(machine_id)))
    return act(herd.outside, Request(Kind.LAUNCH, "a test", offer=offer), asker)


def demanding(make_herd, **options):
    herd = make_herd(**options)
    herd.sim.advance(hours=1)
    return herd


def machines_rented(herd):
    return sorted(contract.rental.machine.id for contract in herd.sim.rented.values())


@pytest.mark.parametrize("limit", [{"max_dph": 1}, {"max_instances": 2}, {"daily_budget": 30}])
def test_the_plan_stays_within_each_limit(make_herd, limit):
    herd = demanding(make_herd, demand=110, policy=limit)
    assert [action.outcome for action in herd.cycle().actions] == ["done", "done"]
    assert herd.run(hours=27, every=180) == []


def test_not_even_an_operator_passes_a_money_limit(make_herd):
    herd = make_herd(demand=0, policy={"max_dph": 0.5})
    assert launch(herd, 1, OPERATOR).outcome == "done"
    refused = launch(herd, 2, INSISTING)
    assert (refused.outcome, refused.rule) == ("refused", 1)
    assert "max_dph" in refused.verdict


def test_downloads_count_towards_the_daily_budget(make_herd):
    herd = make_herd(demand=0, policy={"daily_budget": 1.9})
    assert launch(herd, 1, OPERATOR).outcome == "done"
    assert launch(herd, 2, OPERATOR).rule == 1  # 2 x ($0.48 + $0.50)


@pytest.mark.parametrize(
    "how",
    [Fail.DONE_THEN_TIMEOUT, Fail.DONE_THEN_SERVER_ERROR, Fail.DONE_THEN_SUCCESS_FALSE, "success_false_with_contract"],
)
def test_a_create_that_rents_but_does_not_say_so_gives_exactly_one_instance(make_herd, how):
    herd = demanding(make_herd, policy={"target_rate": 50})
    herd.sim.fail_next(Call.CREATE, how)
    herd.cycle()
    herd.run(minutes=30)
    assert len(herd.sim.calls_to(Call.CREATE)) == 1
    assert [instance.vast_id for instance in Instance.objects.all()] == list(herd.sim.rented)
    assert Action.objects.get().outcome == "done"


def test_a_create_that_rented_nothing_frees_its_place_after_three_listings_and_ten_minutes(make_herd):
    herd = demanding(make_herd, policy={"target_rate": 50})
    herd.sim.fail_next(Call.CREATE, Fail.TIMEOUT)
    [first] = herd.cycle().actions
    assert first.outcome == "unconfirmed"
    assert herd.run(minutes=8, every=2) == []
    [second] = herd.run(minutes=4, every=2)
    first.refresh_from_db()
    assert (first.outcome, second.outcome) == ("failed", "done")


def test_an_instance_that_turns_up_after_we_gave_up_is_still_ours(make_herd):
    herd = make_herd(demand=0)
    herd.sim.fail_next(Call.CREATE, Fail.TIMEOUT)
    lost = launch(herd, 1, OPERATOR).instance
    herd.run(minutes=15)
    herd.outside.vast.create(herd.sim.offer_id(1), image="x", label=lost.label, disk_gb=250, env={}, onstart="")
    herd.monitor()
    lost.refresh_from_db()
    assert (lost.ours, lost.phase, lost.vast_id) == (True, "booting", *herd.sim.rented)


@pytest.mark.parametrize("how", [Fail.HIGHER_PRICE, Fail.OTHER_GPU])
def test_an_instance_that_is_not_what_was_offered_is_given_back(make_herd, how):
    herd = make_herd(demand=0, policy={"min_instances": 1})
    herd.sim.fail_next(Call.CREATE, how)
    [first] = herd.cycle().actions
    destroy, second = herd.run(minutes=5)
    assert "not what was offered" in destroy.reason
    assert list(herd.sim.rented) == [second.vast_id]
    assert second.machine_id != first.machine_id


@pytest.mark.parametrize("how", [Fail.LIST_GONE, Fail.PAGE_2, Fail.BAD_KEY, Fail.NOT_JSON, Fail.SUCCESS_FALSE])
def test_an_unreadable_list_rents_nothing_and_forgets_nothing(make_herd, how):
    herd = demanding(make_herd, policy={"target_rate": 100})
    for _ in range(25):
        herd.sim.add_foreign_instance()
    herd.cycle()
    before = list(Instance.objects.values("vast_id", "phase"))
    herd.policy(target_rate=500)
    herd.sim.fail_next(Call.LIST, how, times=math.inf)
    assert herd.run(minutes=30, every=10) == []
    assert launch(herd, 20, INSISTING).rule == 3
    assert list(Instance.objects.values("vast_id", "phase")) == before
    assert "vast_unreadable" in herd.alerts

    herd.sim.stop_failing()
    herd.run(minutes=5)
    assert len(herd.sim.rented) == 10
    assert not herd.alerts


@pytest.mark.parametrize("how", [Fail.NOT_DESTROYED, Fail.SERVER_ERROR, Fail.BAD_KEY])
def test_a_failed_destroy_keeps_counting_and_is_tried_again(make_herd, how):
    herd = make_herd(demand=0, policy={"max_instances": 1})
    vast_id = launch(herd, 1, OPERATOR).vast_id
    herd.sim.fail_next(Call.DESTROY, how, times=math.inf)
    destroy = ask(herd, Kind.DESTROY, vast_id, OPERATOR)
    assert destroy.outcome == "unconfirmed"
    assert launch(herd, 2, OPERATOR).rule == 1

    herd.sim.stop_failing()
    herd.monitor()
    destroy.refresh_from_db()
    assert (destroy.outcome, herd.sim.rented) == ("done", {})


@pytest.mark.parametrize("kind", [Kind.STOP, Kind.START, Kind.RESTART, Kind.DESTROY])
def test_a_foreign_instance_is_shown_and_never_touched(make_herd, kind):
    herd = make_herd(demand=0, policy={"max_instances": 0})
    foreign = herd.sim.add_foreign_instance("proofherd-0123456789ab")
    assert ask(herd, kind, foreign, INSISTING).rule == 5
    assert herd.run(minutes=10) == []
    assert herd.instance(foreign).ours is False
    assert {entry.call for entry in herd.sim.calls} <= {Call.LIST, Call.ACCOUNT, Call.CHARGES, Call.INVOICES}


def test_at_most_a_fifth_of_the_live_workers_leave_in_a_quarter_of_an_hour(herd):
    herd.boot().policy(target_rate=50)
    assert len(herd.cycle().actions) == 2
    assert herd.run(minutes=10) == []
    assert ask(herd, Kind.DESTROY, herd.sim.live[0], OPERATOR).rule == 6
    assert len(herd.run(minutes=10)) == 1


def test_a_worker_still_counts_as_sent_away_when_a_destroy_overtakes_its_stop(three):
    first, second, _ = three.sim.live
    assert [ask(three, kind, first, OPERATOR).outcome for kind in (Kind.STOP, Kind.DESTROY)] == ["draining"] * 2
    assert ask(three, Kind.DESTROY, second, OPERATOR).rule == 6


def test_rule_6_holds_while_curio_cannot_be_read(three):
    three.outside.curio.database = curio.Postgres("postgresql://127.0.0.1:1/none", sleep=lambda seconds: None)
    three.run(minutes=10)
    assert [ask(three, Kind.DESTROY, id, OPERATOR).rule for id in three.sim.live] == [None, 6, 6]


def test_a_failed_stop_is_settled_if_the_instance_had_stopped_anyway(three):
    three.sim.vast_stops(three.sim.live[0])
    three.sim.fail_next(Call.STOP, Fail.BAD_KEY)
    three.run(minutes=10)
    assert [action.outcome for action in Action.objects.filter(kind=Kind.STOP)] == ["done"]


def test_the_last_live_worker_stays_while_work_waits(make_herd):
    herd = make_herd(policy={"target_rate": 50}).boot()
    [last] = herd.sim.live
    assert ask(herd, Kind.DESTROY, last, OPERATOR).rule == 6
    overridden = ask(herd, Kind.DESTROY, last, INSISTING)
    assert overridden.outcome != "refused"
    assert "overrode rule 6" in overridden.verdict


def test_the_last_live_worker_stays_for_a_burst_in_an_idle_spell_too(make_herd):
    herd = make_herd(demand=0, policy={"min_instances": 1}).boot()
    herd.sim.add_burst(200)
    herd.monitor()
    assert ask(herd, Kind.DESTROY, herd.sim.live[0], OPERATOR).rule == 6


def test_failing_launches_back_off_and_alert(make_herd):
    herd = demanding(make_herd)
    herd.sim.fail_next(Call.CREATE, Fail.NO_CREDIT, times=math.inf)
    herd.cycle()
    assert len(herd.sim.calls_to(Call.CREATE)) == 1  # No other offer would fare better.
    herd.run(hours=3, every=10)
    assert len(herd.sim.calls_to(Call.CREATE)) <= 8
    assert "launch_loop" in herd.alerts

    herd.sim.stop_failing()
    herd.run(hours=4, every=20)
    assert len(herd.sim.rented) == 10
    assert "launch_loop" not in herd.alerts


def test_a_market_of_broken_machines_does_not_eat_the_budget(make_herd):
    herd = demanding(make_herd, demand=60, machines=[Box(id, boots=False) for id in range(1, 61)])
    herd.run(hours=24, every=40)
    assert len(herd.sim.calls_to(Call.CREATE)) <= 20
    assert herd.sim.dph < 1.5


def test_the_model_cannot_remove_what_the_plan_keeps(three):
    assert ask(three, Kind.DESTROY, three.sim.live[0], MODEL).rule == 8


def test_deadline_bound_work_is_never_interrupted(three):
    busy = three.sim.live[0]
    three.sim.add_tasks(1, "WdPost", owner=busy)
    three.monitor()
    assert ask(three, Kind.DESTROY, busy, OPERATOR).rule == 9


def test_the_operators_word_binds_the_model_and_the_plan(make_herd):
    herd = make_herd(demand=0, machines=[Box(1, price=0.2), Box(2, price=0.7), Box(3)])
    herd.policy(offer_filter="dph<0.6", min_instances=1)
    Machine.objects.create(id=1, stance="blocked")
    assert launch(herd, 1, MODEL).rule == launch(herd, 2, MODEL).rule == 10
    [planned] = herd.cycle().actions
    assert planned.machine_id == 3
    Instance.objects.update(pinned=True)
    herd.policy(min_instances=0)
    assert herd.run(hours=3, every=30) == []
    assert ask(herd, Kind.DESTROY, planned.vast_id, OPERATOR).rule == 10


def test_observe_records_what_it_would_do_once_and_changes_nothing(make_herd):
    herd = demanding(make_herd, policy={"mode": "observe"})
    assert {action.outcome for action in herd.run(minutes=20)} == {"observed"}
    assert herd.sim.calls_to(Call.CREATE) == []
    assert list(Action.objects.values_list("count", flat=True)) == [4] * 10
    assert launch(herd, 1, OPERATOR).outcome == "done"


def test_approve_holds_a_launch_for_one_click_and_judges_it_again(make_herd):
    herd = demanding(make_herd, policy={"mode": "approve", "target_rate": 100})
    first, second = herd.cycle().actions
    assert herd.run(minutes=10) == []
    assert herd.sim.rented == {}

    assert approvals.approve(herd.outside, first, "operator").outcome == "done"
    with pytest.raises(NotWaiting):
        approvals.approve(herd.outside, first, "operator")
    herd.policy(max_instances=1)
    assert approvals.approve(herd.outside, second, "operator").rule == 1
    assert len(herd.sim.rented) == 1


def test_an_approval_expires(make_herd):
    herd = demanding(make_herd, policy={"mode": "approve", "target_rate": 50})
    [waiting] = herd.cycle().actions
    herd.sim.advance(minutes=61)
    with pytest.raises(NotWaiting, match="Nobody approved it"):
        approvals.approve(herd.outside, waiting, "operator")


def test_approve_still_clears_away_a_confirmed_failure(three):
    three.policy(mode="approve")
    dead = three.sim.live[0]
    three.sim.crash(dead)
    three.run(minutes=50)
    assert dead not in three.sim.rented


def test_paused_does_nothing_and_says_what_waiting_costs(three):
    three.policy(paused=True, max_dph=0.5)
    assert three.run(minutes=10) == []
    assert "$1.80/h" in three.alerts["paused"].text
    assert "paused" in ask(three, Kind.STOP, Instance.objects.get(machine=2).vast_id, MODEL).verdict


def test_a_holder_that_outlives_its_lease_cannot_act(make_herd):
    herd = make_herd(demand=0)
    with lease("cycle") as held:
        with lease("cycle") as second:
            assert second is None
        Lease.objects.update(expires_at=herd.clock.now())
        with pytest.raises(LeaseLost):
            launch(herd, 1, Asker(Actor.RULES, lease=held))
    assert herd.sim.calls_to(Call.CREATE) == []


def test_only_an_operator_can_rent_more_than_the_budget_can_sustain_and_is_warned(make_herd):
    herd = demanding(make_herd, policy={"daily_budget": 15})
    assert [launch(herd, machine, MODEL).rule for machine in (1, 2)] == [None, 1]
    assert launch(herd, 2, OPERATOR).outcome == "done"
    herd.monitor()
    assert "will pass daily_budget ($15.00)" in herd.alerts["unsustainable"].text


@pytest.mark.parametrize("brake", [{"paused": True}, {"mode": "observe"}])
def test_a_drain_that_the_rules_began_waits_once_the_operator_brakes(three, brake):
    three.policy(max_instances=2)
    assert [action.outcome for action in three.monitor()] == ["draining"]
    three.policy(**brake)
    three.run(minutes=30, every=15)
    assert len(three.sim.live) == 3
    three.policy(paused=False, mode="auto")
    three.run(minutes=5)
    assert len(three.sim.live) == 2
