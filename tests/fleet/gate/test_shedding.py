"""A limit stops instances, and a slip that is taken back costs none."""

from datetime import timedelta

import pytest

from fleet.gate import pins
from fleet.machines.stances import set_stance
from fleet.models import Action, Instance
from fleet.rules.lifecycle import Kind
from sim.simulator import Call, Fail, Machine
from tests.fleet.gate.test_gate import MODEL, OPERATOR, ask, launch

W, S, G = "working", "stopped", "gone"


def test_lowering_max_dph_stops_the_worst_value_first_and_raising_it_starts_them(three):
    three.policy(max_dph=1.1)
    three.run(minutes=15)
    assert three.phases == {1: W, 2: S, 3: W}
    three.policy(max_dph=0.6)
    three.run(minutes=30)
    assert three.phases == {1: W, 2: S, 3: S}
    assert "max_dph" in Action.objects.filter(kind="stop").first().reason
    three.policy(max_dph=10)
    three.run(minutes=25)
    assert (three.phases, len(three.sim.calls_to(Call.CREATE))) == ({1: W, 2: W, 3: W}, 3)


@pytest.mark.parametrize(("limit", "ends"), [({"max_dph": 1.2}, S), ({"max_instances": 3}, G)])
def test_an_unproven_boot_goes_before_a_proven_parked_worker(make_herd, limit, ends):
    boxes = [Machine(1), Machine(2), Machine(3, price=0.5), Machine(4, price=0.55)]
    herd = make_herd(demand=160, machines=boxes, policy={"target_rate": 160, "challengers": False}).boot()
    ask(herd, Kind.STOP, Instance.objects.get(machine=3).vast_id, OPERATOR)
    herd.watch(3)
    launch(herd, 4, OPERATOR)
    herd.policy(**limit)
    herd.watch(20)
    assert herd.phases == {1: W, 2: W, 3: S, 4: ends}


def test_a_count_that_stopping_cannot_mend_destroys_after_15_minutes_and_a_pin_last(three):
    Instance.objects.filter(machine=2).update(pinned=True)
    three.policy(max_instances=1)
    three.watch(15)
    assert three.phases == {1: S, 2: W, 3: S}
    three.watch(2)
    assert three.phases == {1: G, 2: W, 3: G}
    three.policy(max_instances=0)
    three.watch(17)
    assert three.sim.rented == {}


def test_money_already_spent_stops_the_fleet_and_never_destroys_it(three):
    three.run(hours=6, every=120)
    three.policy(daily_budget=three.state.spent_24h - 1, park_hours=0)
    three.run(minutes=15)
    assert three.phases == {1: S, 2: S, 3: S}
    three.run(hours=12, every=120)
    assert three.sim.calls_to(Call.DESTROY) == []


def test_a_limit_put_right_one_pass_later_calls_off_the_drains(three):
    three.policy(daily_budget=0.24)
    assert [(action.kind, action.outcome) for action in three.monitor()] == 3 * [("stop", "draining")]
    three.policy(daily_budget=240)
    proofs = three.sim.world.served
    three.run(minutes=30)
    assert three.phases == {1: W, 2: W, 3: W}
    assert three.sim.world.served > proofs + 50  # So they were uncordoned.
    assert [action.ending for action in Action.objects.filter(kind="stop")] == 3 * ["withdrawn"]
    assert three.sim.calls_to(Call.STOP) == []


@pytest.mark.parametrize("asker", ["an operator", "a limit"])
def test_pinning_a_draining_instance_calls_off_its_drain(three, asker):
    dearest = Instance.objects.get(machine=2)
    if asker == "a limit":
        three.policy(max_dph=1.5)
        three.monitor()
    else:
        ask(three, Kind.DESTROY, dearest.vast_id, OPERATOR)
    assert three.phases[2] == "draining"
    pins.set_pinned(dearest, True, "operator", three.clock.now())
    three.watch(8)
    assert three.phases == {1: W, 2: W, 3: S if asker == "a limit" else W}


@pytest.mark.parametrize(
    "slip",
    [
        {"max_instances": 0},
        {"daily_budget": 0.24},
        {"max_dph": 0.01},
        {"target_rate": 5, "park_hours": 0},
        {"idle_rate": 2000, "park_hours": 0},
        {"image": "example/typo:1", "max_instances": 3},
        "block",
    ],
    ids=str,
)
def test_a_slip_taken_back_within_15_minutes_destroys_nothing(three, slip):
    before, now = three.state.policy.as_text(), three.clock.now()
    if slip == "block":
        set_stance(2, "blocked", "", now, author="o", by_operator=True, expires_at=now + timedelta(minutes=14))
    else:
        three.policy(**slip)
    three.cycle()
    three.run(minutes=14, every=3.5)
    three.policy(**before)
    three.run(minutes=50, every=10)
    assert three.sim.calls_to(Call.DESTROY) == []
    assert three.phases == {1: W, 2: W, 3: W}


def test_a_block_that_stands_destroys(three):
    set_stance(2, "blocked", "", three.clock.now(), author="o", by_operator=True)
    three.run(minutes=25)
    assert three.phases == {1: W, 2: G, 3: W}


def test_the_model_may_not_destroy_what_the_plan_only_stops(three):
    three.policy(max_dph=1.1)
    assert ask(three, Kind.DESTROY, Instance.objects.get(machine=2).vast_id, MODEL).rule == 8


def test_a_limit_stops_instances_even_while_the_listing_fails(three):
    three.policy(max_dph=1.1)
    three.sim.fail_next(Call.LIST, Fail.BAD_KEY, times=100)
    three.watch(8)
    assert three.sim.dph == pytest.approx(1.06)


def test_what_an_operator_parked_stays_parked(three):
    parked = Instance.objects.get(machine=1).vast_id
    ask(three, Kind.STOP, parked, OPERATOR)
    three.run(hours=30, every=300)
    assert three.phases[1] == S
    assert ask(three, Kind.START, parked, MODEL).rule == 10
    assert ask(three, Kind.START, parked, OPERATOR).outcome == "done"
