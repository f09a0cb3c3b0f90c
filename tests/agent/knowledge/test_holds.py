from contextlib import suppress
from datetime import timedelta

import pytest

from agent.knowledge import holds, proposals, store
from agent.models import Cycle, Hold, Message
from fleet.gate import policy_changes
from fleet.operator import notes
from fleet.operator.input_checks import Refused
from sim.simulator import Machine
from tests.agent.speaking import answer, direct, say
from tests.support.api import client_of
from tests.support.model import call, text_of
from tests.support.pages import login, queries

HOUR = timedelta(hours=1)


def hold(entry, step="grow", hours=24):
    return call("hold", step=step, entry=str(entry), hours=hours, reason="You said so.")


@pytest.fixture
def unwanted(make_herd, settings, model):
    """One instance at about $3/h, which the plan would release."""
    name, settings.MODEL = settings.MODEL, ""
    herd = make_herd(demand=0, machines=[Machine(1, price=3)], policy={"min_instances": 1, "offer_filter": "dph<9"})
    herd.boot().cycles(70)
    herd.policy(min_instances=0)
    settings.MODEL = name
    return herd


def test_words_alone_hold_nothing(wanting, model):
    model.default = f"I wait, as {direct(wanting, 'Rent nothing.')} says."
    assert [action.actor for action in wanting.cycles(0.1, 30)] == 3 * ["rules"]


def test_a_hold_lasts_a_day_at_most_calls_no_model_meanwhile_and_alerts_once_work_has_waited_an_hour(wanting, model):
    directive = direct(wanting, "Rent nothing.")
    _, following = answer(wanting, model, hold(directive, hours=1e300), call("follow_plan"))
    assert (following, Hold.objects.get().until) == (
        "Left undone, since you hold it: grow.",
        wanting.clock.now() + 24 * HOUR,
    )
    assert (wanting.cycles(5, 50), "hold" in wanting.alerts) == ([], False)
    assert Cycle.objects.count() == 1
    wanting.cycles(5)
    assert "left work waiting for 60 min" in wanting.alerts["hold"].text
    wanting.cycles(5)  # It hears of the alert.
    calls = len(model.requests)
    assert (wanting.cycles(5, 30), len(model.requests)) == ([], calls)
    assert {action.actor for action in wanting.cycles(23 * 60)} == {"rules"}
    assert (f"for {directive}, has ended" in Cycle.objects.first().news, "hold" in wanting.alerts) == (True, False)


@pytest.mark.parametrize(("step", "said"), [("grow", "may leave work waiting"), ("remove instance 7", "costs nothing")])
def test_only_a_hold_on_growth_is_said_to_leave_work_waiting(step, said):
    assert said in holds.cost([Hold(step=step)])


def test_a_preview_announces_no_removal_that_a_hold_prevents(unwanted):
    [vast_id] = unwanted.sim.live
    assert f"stop 1 instance ({vast_id})" in policy_changes.preview({"scout_hours": 5}).effect.text
    holds.place(f"remove instance {vast_id}", str(direct(unwanted, "Keep it.")), 2, "As told.", unwanted.clock.now())
    assert policy_changes.preview({"scout_hours": 5}).effect.text == ""
    assert "A hold keeps the plan" in policy_changes.preview({"park_hours": 0}).effect.text
    assert f"stop 1 instance ({vast_id})" in policy_changes.preview({"max_dph": 1}).effect.text


def test_a_hold_ends_with_its_entry(wanting, model):
    now = wanting.clock.now()
    note = notes.add(1, "Rent nothing.", author="ann", by_operator=True, now=now)
    expiring, message = direct(wanting, "Rent nothing.", expires_at=now + HOUR), say(wanting, "Rent nothing.")
    Message.objects.update(created_at=now - timedelta(days=7) + 2 * HOUR)
    answer(wanting, model, hold(expiring), hold(f"message {message.pk}"), hold(note))
    assert [round((each.until - now) / HOUR, 2) for each in Hold.objects.order_by("id")] == [1, 2, 24]
    assert wanting.cycles(35) == []
    notes.delete(note, "ann", wanting.clock.now())
    assert len(wanting.cycles(5)) == 3


def test_only_an_operators_entry_in_force_and_a_step_of_the_plan_can_be_held(wanting, model):
    now, own = wanting.clock.now(), {"author": "agent", "by_operator": False}
    wanting.cycle()
    old = say(wanting, "Rent nothing.")
    Message.objects.filter(pk=old.pk).update(created_at=now - timedelta(days=7))
    retired, good = store.retire(direct(wanting, "Wait."), "ann", now), direct(wanting, "Rent nothing.")
    names = [f"message {row.pk}" for row in Message.objects.all()]  # The model's and the accounts too.
    names += [retired, f"directive {store.add('Wait.', now=now, **own).pk}", notes.add(1, "Wait.", now=now, **own)]
    bad = [hold(name) for name in (*names, "alert 1", "the log", f"directive {10**30}", "")]
    bad += [hold(good, step) for step in ("remove", "remove instance 5", "")]
    bad += [hold(good, hours=hours) for hours in (-1, "nan", "soon", None)]
    assert {result[:6] for result in answer(wanting, model, *bad)} == {"Error:"}
    assert not Hold.objects.exists()


def test_the_model_can_end_its_own_hold(wanting, model):
    directive = direct(wanting, "Rent nothing until I say.")
    answer(wanting, model, hold(directive))
    say(wanting, "Go ahead.")
    assert answer(wanting, model, hold(directive, hours=0), call("follow_plan"))[0] == "Ended 1 hold."
    assert len(wanting.sim.rented) == 3


def test_cost_is_counted_across_renewals_however_short_and_whatever_their_entry(unwanted, model):
    entries = [direct(unwanted, f"Keep it, {n}.") for n in range(2)]
    for turn in range(5):
        assert "hold" not in unwanted.alerts
        unwanted.sim.advance(minutes=30 * bool(turn))
        answer(unwanted, model, hold(entries[turn % 2], "remove", hours=0.1))
    [held] = holds.in_force(unwanted.clock.now())
    assert (held.dph, held.dollars) == (pytest.approx(3, abs=0.1), pytest.approx(2 * held.dph, abs=0.01))
    assert f"${held.dph:.2f}/h, and ${held.dollars:.2f} so far" in unwanted.alerts["hold"].text
    assert len(unwanted.sim.live) == 1


def test_one_click_lifts_a_hold_for_good(unwanted, model):
    directive, operator = direct(unwanted, "Keep it."), client_of("operator")
    answer(unwanted, model, hold(directive, f"stop instance {unwanted.sim.live[0]}"))
    [shown] = operator.get("/api/agent/holds").json()
    page = login("viewer").get("/dashboard/agent").text
    assert (f"costs ${shown['dph']:.2f}/h" in page, shown["dph"] > 2, "Lift" in page) == (True, True, False)
    assert f"For {directive}: Keep it." in page
    url = f"/api/agent/holds/{shown['id']}/lift"
    assert [client.post(url).status_code for client in (client_of("viewer"), operator)] == [403, 200]
    model.script(hold(directive, "remove"))
    [taken] = unwanted.cycles(5)
    assert "has lifted a hold" in model.results[0]
    assert (taken.actor, taken.reason.startswith("An operator lifted the hold")) == ("rules", True)


def test_a_hold_does_not_outrank_a_money_limit(unwanted, model):
    answer(unwanted, model, hold(direct(unwanted, "Keep it."), "remove"))
    unwanted.policy(max_dph=1)
    assert [(action.kind, action.cause) for action in unwanted.cycles(5)] == [("stop", "limit")]


def test_pages_of_holds_take_constant_queries(idle, admin_client):
    counts = []
    for step in ("grow", "remove instance 1"):
        holds.place(step, str(direct(idle, step)), 1, "", idle.clock.now())
        counts.append(
            [queries(admin_client, url) for url in ("/dashboard/agent", "/api/agent/holds", "/admin/agent/hold/")]
        )
    assert counts[0] == counts[1]


def test_holds_cards_and_the_most_directives_fit_a_window_of_8k_with_every_tool(wanting, model, settings):
    settings.MODEL_WINDOW, now = 8192, wanting.clock.now()
    with suppress(Refused):
        while True:
            directive = direct(wanting, 6 * "Keep the fleet small at night. ")
    for n in range(4):
        name = f"message {say(wanting, 'Spend less.').pk}"
        holds.place(f"remove instance {20000000 + n}", name, 1, "", now)
        proposals.propose(name, "max_dph", "5", now)
    model.script(hold(directive), call("get_policy"), call("get_perf"), "Held.")
    assert wanting.cycle().cycle.error == ""
    assert ("On hold: " in text_of(model.requests[0]), "grow" in holds.steps(now)) == (True, True)
