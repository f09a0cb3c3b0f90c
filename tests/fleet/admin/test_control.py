import html

import pytest

from fleet.admin.policy_form import PolicyForm
from fleet.admin.policy_values import DEFAULTS, differences
from fleet.models import PolicyVersion, change_policy, current_policy
from fleet.upgrades import FIRST_FILTER
from tests.support.orders import spend, three_workers
from tests.support.pages import queries

HISTORY = "/admin/fleet/policyversion/"
POLICY = f"{HISTORY}add/"


def policy_form(**typed):
    """What a browser would send from the form as it is now."""
    shown = PolicyForm().initial
    return {**shown, **{f"initial-{name}": value for name, value in shown.items()}, **typed}


def pressing_save(preview):
    return {**preview.context["form"].data.dict(), "save": preview.context["previewed"]}


def save_policy(client, form):
    return client.post(POLICY, pressing_save(client.post(POLICY, form)))


def test_the_preview_shows_both_plans_and_saves_only_what_it_showed(make_herd, operator, settings):
    herd = make_herd(demand=150, policy={"target_rate": 150, "mode": "observe"})
    herd.sim.advance(hours=1)
    herd.cycle()
    settings.CONNECT = "no.outside.call"
    preview = operator.post(POLICY, policy_form(max_instances="1")).context
    before, after = (len(plan.steps) for _, _, plan in preview["plans"])
    assert before > after == 1
    operator.post(POLICY, policy_form(max_instances="2", save=preview["previewed"]))
    assert current_policy().max_instances == 20


def test_the_policy_form_saves_only_what_was_edited(operator):
    assert "max_dph ($/h)" in operator.get(POLICY).text
    form = policy_form(max_dph=" $4.50")
    change_policy({"paused": True}, "another")
    save_policy(operator, form)
    assert PolicyVersion.objects.values_list("author", "changes").first() == ("operator", "max_dph=4.5")
    assert current_policy().paused


def test_a_change_made_since_the_preview_is_shown_before_it_is_replaced(operator):
    saving = pressing_save(operator.post(POLICY, policy_form(max_dph="4")))
    change_policy({"mode": "auto"}, "another")
    again = operator.post(POLICY, saving)
    assert again.context["form"].overtaken == [("mode", "observe", "auto", None)]
    change_policy({"max_dph": 2}, "another")
    again = operator.post(POLICY, pressing_save(again))
    assert "from $10/h to <strong>$2/h</strong>. If you save, your <strong>$4/h</strong> replaces" in again.text
    assert current_policy().max_dph == 2
    for receipt in ("The policy is saved.", "The policy already has these values."):
        assert receipt in operator.post(POLICY, pressing_save(again), follow=True).text
    assert (current_policy().mode, current_policy().max_dph) == ("auto", 4)


@pytest.mark.parametrize(
    ("stored", "typed"),
    [({"max_dph": "lots"}, {"max_dph": "10"}), ({"tasks": 3}, {"tasks": "PoRep"}), ({"old": 1}, {})],
)
def test_an_invalid_stored_policy_is_mended_in_the_form(operator, stored, typed):
    PolicyVersion.objects.create(values={"target_rate": 321, **stored})
    assert f"mended: {next(iter(stored))}" in html.unescape(operator.get(POLICY).text)
    save_policy(operator, policy_form(**typed))
    assert current_policy().target_rate == 321


@pytest.mark.parametrize(
    ("typed", "said"), [({"max_dph": "lots"}, "valid number"), ({"min_instances": "99"}, "is above max_instances")]
)
def test_a_bad_policy_value_is_explained_and_nothing_typed_is_lost(operator, typed, said):
    page = operator.post(POLICY, policy_form(target_rate="321", **typed)).text
    assert said in page
    assert 'value="321"' in page
    assert not PolicyVersion.objects.exists()


def test_a_budget_under_what_is_spent_can_be_exchanged_for_a_smaller_fleet(make_herd, operator):
    spend(three_workers(make_herd), 49)
    preview = operator.post(POLICY, form := policy_form(daily_budget="24"))
    assert "leaves none running" in preview.text
    operator.post(POLICY, {**form, "save": preview.context["gentler"]})
    assert (current_policy().daily_budget, current_policy().max_dph <= 24 / 25) == (240, True)


def test_the_history_shows_old_and_new_values_of_every_version_in_constant_queries(operator):
    def changes(query=""):
        page = operator.get(HISTORY + query).context["cl"]
        return [differences(row.previous, row.values) for row in page.result_list]

    newer = ("layout", "time_zone", "fil_usd", "switch_market")  # Release 0.1.0 stored all settings but these.
    first = {name: value for name, value in DEFAULTS.items() if name not in newer} | {"offer_filter": FIRST_FILTER}
    PolicyVersion.objects.create(values=first | {"mode": "auto", "old": 1}, changes="mode=auto")
    few = queries(operator, HISTORY)
    change_policy({"tasks": "PoRep", "fil_usd": 2.5}, "ada")
    change_policy({"target_rate": 80}, "ada")
    assert changes() == [
        [("target_rate", "500 proofs/h", "80 proofs/h")],
        [("fil_usd", "unset", "$2.50"), ("tasks", "PSProve,PoRep,UpdateProve", "PoRep"), ("old", "1", "dropped")],
        [("mode", "observe", "auto")],
    ]
    assert changes("?setting=target_rate") == changes()[:1]
    assert queries(operator, HISTORY) == few
    assert (
        "<dt>daily_budget</dt><dd>$240</dd>" in operator.get(f"{HISTORY}{PolicyVersion.objects.last().pk}/change/").text
    )
