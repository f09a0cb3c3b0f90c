"""The cycle with a model, through litellm and HTTP."""

import json
import random
import sys

import pytest

from agent.knowledge import store
from agent.llm.loop import MOST_MODEL_CALLS, MOST_TOOL_CALLS
from agent.models import Cycle, Memory
from fleet.models import Action, Alert, Instance, Lease, Status
from fleet.operator import notes
from sim.simulator import Call, ClusterSettings, Machine
from tests.fleet.machines.test_offers import BEST, SHORT_OF_RAM
from tests.support.listings import machines_of
from tests.support.model import call, follow, text_of


def test_following_the_plan_is_recorded_with_its_reasoning_and_tokens(wanting, model):
    assert "curio" in sys.modules
    model.script(["Demand is steady.", call("follow_plan")], "Rented three.")
    actions = wanting.cycle().actions
    assert [(a.outcome, a.actor, a.cause, a.reasoning) for a in actions] == 3 * [
        ("done", "model", "demand", "Demand is steady.")
    ]
    cycle = Cycle.objects.get()
    assert (cycle.model_calls, cycle.input_tokens, cycle.output_tokens, cycle.cost) == (2, 2000, 100, None)
    assert (cycle.answer, set(cycle.actions.all())) == ("Rented three.", set(actions))
    assert actions[0].summary.text in model.requests[0]["messages"][1]["content"]
    assert not any(word in json.dumps(model.requests[0]["tools"]) for word in ("anyOf", "$ref", "maximum"))


def test_a_known_model_is_priced(wanting, model, settings):
    settings.MODEL = "openai/gpt-4o-mini"
    assert wanting.cycle().cycle.cost == pytest.approx(1000 * 0.15e-6 + 50 * 0.6e-6)


def test_a_steady_fleet_costs_one_call_in_two_hours(wanting, model):
    model.default = follow
    wanting.cycle()
    wanting.run(minutes=220, every=20)
    check, proving = Cycle.objects.all()[:2]
    assert "Demand is now active" in proving.news
    assert "regular check" in check.news
    assert (check.started_at - proving.started_at).seconds // 60 == 120


def test_a_model_that_says_nothing_twice_counts_as_down(wanting, model):
    model.default = ""
    assert [action.actor for action in wanting.cycle().actions] == 3 * ["rules"]
    assert "empty" in wanting.alerts["model_down"].text


def test_a_new_home_calls_the_model_once_even_with_nothing_to_do(make_herd, model):
    make_herd(demand=0).run(hours=5, every=60)
    assert len(model.requests) == 1


def test_a_lost_instance_is_news(wanting, model):
    model.default = follow
    wanting.cycle()
    lost = min(wanting.sim.rented)
    wanting.outside.vast.destroy(lost)
    wanting.run(minutes=5)
    assert f"Ended: instance {lost}" in Cycle.objects.first().news


@pytest.mark.parametrize(("mode", "outcome"), [("observe", "observed"), ("approve", "awaiting_approval")])
def test_a_plan_that_the_mode_holds_back_is_put_to_the_model_once(wanting, model, mode, outcome):
    model.default = follow
    wanting.policy(mode=mode)
    actions = wanting.run(minutes=50, every=10)
    assert [(a.actor, a.outcome) for a in actions] == 3 * [("model", outcome)]
    assert Cycle.objects.count() == 1
    wanting.policy(mode="auto")
    wanting.run(minutes=30, every=10)
    assert len(wanting.sim.rented) == 3


def test_the_rules_take_a_need_left_for_30_minutes_though_the_offers_change(wanting, model):
    assert wanting.cycle().actions == []
    wanting.sim.take_machine(1)
    assert wanting.run(minutes=25) == []
    actions = wanting.run(minutes=5)
    assert [(a.actor, a.outcome) for a in actions] == 3 * [("rules", "done")]
    assert "left this undone for 30 min" in actions[0].reason
    assert len(model.requests) == 1


def test_a_model_that_fails_midway_is_finished_by_the_rules_with_one_alert_that_resolves(wanting, model, settings):
    settings.SECRETS, model.error_text = ["sk-very-secret"], "No capacity for sk-very-secret."
    model.script(call("launch_instance", offer_id=str(wanting.sim.offer_id(9)), reason="sk-very-secret"))
    model.default = 503
    assert [action.actor for action in wanting.cycle().actions] == ["model", "rules", "rules"]
    assert len(model.requests) == 3  # One retry.
    wanting.run(minutes=5)
    assert list(wanting.alerts) == ["model_down"]
    kept = str([model.requests, *(list(table.objects.values()) for table in (Cycle, Alert, Action))])
    assert "No capacity" in kept
    assert "very-secret" not in kept
    model.default = "All is well."
    wanting.run(minutes=5)
    assert not wanting.alerts


def test_a_cycle_that_loses_its_lease_ends_without_acting(wanting, model, monkeypatch):
    monkeypatch.setattr("agent.tools.toolbox.Toolbox.hear", lambda *_: Lease.objects.update(holder="another"))
    model.script(call("follow_plan"))
    assert wanting.cycle().actions == []
    assert "lease" in Cycle.objects.get().error


def test_a_launch_by_hand_is_not_made_again_by_a_repeat_or_by_the_plan(wanting, model):
    wanting.cycle()  # The model declines.
    wanting.policy(max_dph=9)
    launches = [call("launch_instance", offer_id=wanting.sim.offer_id(9), reason=why) for why in ("a", "b")]
    model.script([*launches, call("follow_plan"), call("follow_plan")])
    wanting.cycle()
    assert len(wanting.sim.calls_to(Call.CREATE)) == 3
    assert ["not run again" in result for result in model.results] == [False, True, False, True]


def test_a_scout_launched_by_hand_is_logged_as_one(make_herd, model):
    herd = make_herd(demand=0, cluster=ClusterSettings(market=True))
    model.script(call("launch_instance", offer_id=herd.sim.offer_id(5), reason="To look."))
    assert [(a.cause, a.outcome) for a in herd.cycle().actions] == [("scout", "done")]


def test_every_malformed_call_gets_an_answer_and_changes_nothing(wanting, model):
    bad = [call("destroy_instance", instance_id=id, reason="x", id="same") for id in (True, -1, 10**30, "one", 1.5)]
    bad += [call("launch_instance", raw=raw, id="") for raw in ("{", "[]", "null", '{"offer_id": NaN}', "[" * 5000)]
    bad += [call("no such tool!"), call("stop_instance"), call("search_offers", query="dph<<")]
    model.script("", bad)
    report = wanting.cycle()
    assert (report.actions, report.cycle.error) == ([], "")
    assert [result[:6] for result in model.results] == len(bad) * ["Error:"]


def test_an_exception_in_a_tool_becomes_its_result(wanting, model, monkeypatch):
    monkeypatch.setattr("agent.tools.summary_section.rewrite", lambda *_: 1 / 0)
    model.script(call("rewrite_section", text="x"), call("follow_plan"))
    assert len(wanting.cycle().actions) == 3
    assert "ZeroDivisionError" in model.results[0]


def test_a_model_that_never_stops_is_capped(wanting, model):
    model.default = lambda request: call("get_perf")
    assert wanting.cycle().model_calls == len(model.requests) == MOST_MODEL_CALLS


def test_made_up_offers_cost_little_quota(wanting, model):
    model.script([call("launch_instance", offer_id=n, reason="x") for n in range(1, 100)])
    assert wanting.cycle().cycle.tool_calls == MOST_TOOL_CALLS
    assert Status.get().search_usage["rows"] <= 64 + 3


def test_a_search_stays_within_the_filter_and_puts_the_best_value_first(make_herd, model):
    machines = [Machine(id, price=price) for id, price in enumerate((0.3, 0.6, 0.5, 0.8), 1)]
    herd = make_herd(machines=machines, policy={"offer_filter": "dph<=0.7"})
    model.script(call("search_offers", query="dph>0.4"))
    herd.cycle()
    assert [int(line.split()[1][:-1]) for line in model.results[0].splitlines()[1:]] == [
        herd.sim.offer_id(id) for id in (3, 2)
    ]


def test_a_crowd_of_cheaper_offers_does_not_hide_the_best_value_from_a_query(make_herd, model):
    herd = make_herd(machines=machines_of([BEST, *70 * [SHORT_OF_RAM]]))
    model.script(call("search_offers", query="gpu_name=RTX_5090"))
    herd.cycle()
    best = model.results[0].splitlines()[1]
    assert (best.startswith(f"Offer {herd.sim.offer_id(1)}:"), "(limited by the GPU)" in best) == (True, True)


def test_the_models_alerts_are_merged_limited_and_lapse(make_herd, model):
    herd = make_herd(demand=0)
    model.script([call("raise_alert", text=text) for text in ("One", "one ", "Two", "Three", "Four")])
    herd.cycle()
    assert sorted(alert.text for alert in herd.alerts.values()) == ["Three", "Two", "one"]
    herd.run(hours=25, every=25 * 60)
    assert not herd.alerts


def test_the_agents_section_is_bounded_and_survives(wanting, model, settings):
    edits = [call("edit_section", old="A40s", new="3090s"), call("edit_section", new="## Plan")]
    model.script([call("rewrite_section", text="Avoid A40s."), *edits, call("rewrite_section", text="x\n" * 11)])
    wanting.run(minutes=10)
    assert Memory.get().section == "Avoid 3090s.\n## Plan"
    text = (settings.HOME / "fleet-performance.md").read_text()
    assert text.endswith("(not the operator's)\n- “Avoid 3090s.”\n- “## Plan”\n")


def test_a_silent_fleet_survives_a_model_that_would_stop_everything(make_herd, model):
    model.default = follow
    herd = make_herd(demand=0, policy={"min_instances": 5}).boot()
    fleet = herd.sim.live
    assert len(fleet) == 5
    herd.sim.cut_tunnel()
    herd.sim.add_burst(59)
    herd.policy(min_instances=0)
    herd.sim.advance(minutes=20)
    tools = ("stop_instance", "destroy_instance")
    model.script([call(tool, instance_id=id, reason="Nothing completes.") for tool in tools for id in fleet])
    actions = herd.cycle().actions + herd.run(minutes=20)
    assert (herd.state.demand.state, herd.state.demand.waiting) == ("stalled", 59)
    assert [(action.outcome, action.rule) for action in actions] == 10 * [("refused", 6)]
    [alert] = herd.alerts.values()
    assert "tunnel" in alert.text
    herd.sim.restore_tunnel()
    herd.sim.advance(minutes=5)
    assert herd.sim.live == fleet


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_no_sequence_of_tool_calls_passes_a_money_limit_or_touches_a_foreign_instance(make_herd, model, seed):
    dice = random.Random(seed)
    limits = {"max_dph": 50, "max_instances": 50, "daily_budget": 1000}
    name = list(limits)[seed % 3]
    limits[name] = {"max_dph": dice.uniform(1, 3), "max_instances": dice.randint(1, 4), "daily_budget": 5}[name]
    herd = make_herd(machines=[Machine(id, price=dice.uniform(0.2, 0.9)) for id in range(1, 25)], policy=limits)
    sim, foreign = herd.sim, herd.sim.add_foreign_instance("proofherd-lookalike")
    sim.advance(hours=1)

    def anything():
        tool = dice.choice(4 * ["launch"] + ["stop", "start", "destroy", "plan"])
        if tool == "launch":
            return call("launch_instance", offer_id=sim.offer_id(dice.randint(0, 25)), reason="x")
        target = dice.choice([foreign, foreign, 7, *sim.rented])
        return call("follow_plan") if tool == "plan" else call(f"{tool}_instance", instance_id=target, reason="x")

    for turn in range(3):
        herd.policy(target_rate=dice.choice([0, 100, 2000]) + turn)  # News, so that the model is called.
        model.script(*([anything() for _ in range(7)] for _ in range(2)), "Done.")
        herd.run(minutes=5)
        assert sim.dph <= limits["max_dph"]
        assert len(sim.rented) <= limits["max_instances"]
        assert sim.bill <= limits["daily_budget"]
    assert Action.objects.filter(rule=1).exists()
    assert not Action.objects.filter(vast_id=foreign).exclude(rule=5).exists()
    assert not [entry for entry in sim.calls if str(foreign) in entry.path]
    assert herd.outside.vast.show(foreign).intended == "running"


def test_a_plan_that_the_model_followed_in_observe_mode_is_never_said_to_be_left_undone(wanting, model):
    wanting.policy(mode="observe")
    model.script(call("follow_plan"))
    wanting.cycle()
    wanting.policy(max_dph=9)  # News, so it has another turn.
    assert wanting.run(minutes=80, every=40) == []


@pytest.mark.parametrize("words", ["directive", "note"])
def test_following_the_plan_rents_no_substitute_that_the_operators_words_may_forbid(wanting, model, words):
    def overtaken(request):
        wanting.sim.take_machine(1)
        return [call("follow_plan"), call("follow_plan")]  # The second is made before the first one's result is read.

    def rented():
        return sorted(contract.rental.machine.id for contract in wanting.sim.rented.values())

    def agree(request):
        meanwhile.extend([rented(), f"Offer {wanting.sim.offer_id(4)}" in model.results[-1]])
        return call("follow_plan")

    meanwhile, said = [], {"author": "ann", "by_operator": True, "now": wanting.clock.now()}
    store.add("Never rent in Narnia.", **said) if words == "directive" else notes.add(4, "Loud.", **said)
    model.script(overtaken, agree)
    wanting.cycle()
    assert (meanwhile, rented()) == ([[2, 3], True], [2, 3, 4])
    assert f" In {Instance.objects.get(machine=2).machine.location}." in text_of(model.requests[0])


def test_in_a_small_window_a_search_lists_only_the_offers_that_fit_whole(wanting, model, settings):
    settings.MODEL_WINDOW = 8192
    model.script(call("search_offers"))
    wanting.cycle()
    heading, *lines = model.results[0].splitlines()
    assert (f"and {len(lines)} shown" in heading, "cut to fit" in model.results[0]) == (True, False)
    assert 3 < len(lines) < 12
