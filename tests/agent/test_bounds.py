"""The gate bounds the model both ways."""

from agent.models import Detour
from fleet.gate import orders
from fleet.models import Action, Instance
from fleet.rules.gate import MOST_AWAITING
from tests.agent.speaking import answer, say
from tests.support.model import call, follow


def launches(herd, machines):
    return [call("launch_instance", offer_id=herd.sim.offer_id(id), reason="More.") for id in machines]


def outcomes():
    return list(Action.objects.filter(actor="model").order_by("id").values_list("outcome", flat=True))


def test_with_no_demand_it_rents_one_and_cannot_flood_the_operator(idle, model):
    answer(idle, model, call("search_offers"), *launches(idle, range(1, MOST_AWAITING + 3)))
    assert outcomes() == ["done", *MOST_AWAITING * ["awaiting_approval"], "refused"]
    assert orders.approve(idle.outside, Action.objects.filter(outcome="awaiting_approval")[0], "ann").outcome == "done"
    assert len(idle.sim.rented) == 2


def test_booting_instances_count(wanting, model):
    answer(wanting, model, call("follow_plan"), *launches(wanting, (10, 11)))
    assert outcomes() == [*4 * ["done"], "awaiting_approval"]


def test_it_may_not_destroy_what_the_plan_parks_nor_start_it_all_again(working, model):
    def each(kind):
        return [call(f"{kind}_instance", instance_id=id, reason="x") for id in fleet]

    fleet = working.sim.live
    working.sim.set_demand(0)
    working.cycles(30)
    working.sim.advance(minutes=100)
    results = answer(working, model, *each("destroy"), call("follow_plan"))
    assert ["The plan only stops it" in result for result in results] == [True, True, False]
    working.watch(2)
    say(working, "And now?")
    results = answer(working, model, *each("destroy"), *each("start"))
    assert ["It is parked" in result for result in results[:2]] == [True, True]
    assert outcomes()[-2:] == ["done", "awaiting_approval"]


def test_the_plans_challenger_needs_no_approval(working, model):
    model.default = follow
    working.sim.set_price(9, 0.1)
    working.cycles(60 - working.clock.now().minute, 30)
    assert list(Action.objects.filter(cause="challenge").values_list("actor", "outcome", "machine_id")) == [
        ("model", "done", 9)
    ]
    say(working, "More?")
    answer(working, model, *launches(working, [10]))
    assert (outcomes()[-1], Instance.objects.count()) == ("awaiting_approval", 3)


def test_following_the_plan_is_no_detour_and_a_boot_that_it_did_not_want_is(wanting, model):
    answer(wanting, model, call("follow_plan"))
    wanting.cycles(20)
    assert not Detour.objects.exists()
    say(wanting, "More?")
    answer(wanting, model, *launches(wanting, [10]))
    wanting.cycles(30)
    assert "by rentals beyond the plan" in wanting.alerts["detours"].text
