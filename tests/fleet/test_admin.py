import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.test import Client

from fleet.admin.control import PolicyForm
from fleet.models import Alert, Instance, Machine, Note, PolicyVersion, Token, change_policy, current_policy
from fleet.models.access import digest

POLICY, NEW_TOKEN = "/admin/fleet/policyversion/add/", "/admin/fleet/token/add/"


def login(name):
    user, client = User.objects.create_user(name, is_staff=True), Client()
    user.groups.add(Group.objects.create(name=name))
    client.force_login(user)
    return client


@pytest.fixture
def operator(db):
    return login("operator")


def policy_form(**typed):
    """What a browser would send from the form as it is now."""
    shown = PolicyForm(current_policy()).initial
    return {**shown, **{f"initial-{name}": value for name, value in shown.items()}, **typed}


def test_every_model_can_be_read_and_only_an_operator_changes_the_few_that_may_change(herd, operator):
    herd.boot()
    Token(name="script", role="viewer").mint()
    viewer = login("viewer")
    for model in apps.get_app_config("fleet").get_models():
        url = f"/admin/fleet/{model._meta.model_name}/"
        assert viewer.get(url).status_code == viewer.get(url, {"q": "4090"}).status_code == 200, url
        assert viewer.post(f"{url}add/").status_code == 403, url
        assert (operator.get(f"{url}add/").status_code == 200) == (model in (Token, PolicyVersion, Note)), url
        if row := model.objects.first():
            change = f"{url}{row.pk}/change/"
            assert viewer.get(change).status_code == 200, url
            assert viewer.post(change).status_code == operator.post(f"{url}{row.pk}/delete/").status_code == 403, url
            assert (operator.post(change).status_code != 403) == (model in (Alert, Instance, Machine, Token)), url


@pytest.mark.parametrize(
    ("model", "typed", "counter"), [(Instance, {"pinned": True}, "proofs"), (Machine, {"stance": "avoid"}, "failures")]
)
def test_an_edit_keeps_what_the_monitor_wrote_meanwhile(herd, operator, monkeypatch, model, typed, counter):
    herd.sim.advance(hours=1)
    herd.cycle()
    row, page = model.objects.first(), admin.site.get_model_admin(model)
    save = page.save_model

    def save_after_the_monitor(*arguments):
        model.objects.update(**{counter: 77})
        save(*arguments)

    monkeypatch.setattr(page, "save_model", save_after_the_monitor)
    operator.post(f"/admin/fleet/{model._meta.model_name}/{row.pk}/change/", {**typed, counter: 5})
    assert model.objects.values(*typed, counter).get(pk=row.pk) == {**typed, counter: 77}


def test_a_stance_is_signed_by_the_login(herd, operator):
    Machine.objects.create(id=7)
    operator.post("/admin/fleet/machine/7/change/", {"stance": "blocked", "stance_author": "another"})
    signed = Machine.objects.values_list("stance_author", "stance_by_operator", "stance_set_at").get()
    assert signed == ("operator", True, herd.clock.now())


def test_the_policy_form_saves_only_what_was_edited(operator):
    assert "max_dph ($/h)" in operator.get(POLICY).text
    form = policy_form(max_dph=" $4.50")
    change_policy({"paused": True}, "another")
    operator.post(POLICY, form)
    assert PolicyVersion.objects.values_list("author", "changes").first() == ("operator", "max_dph=4.5")
    assert current_policy().paused


@pytest.mark.parametrize(
    ("typed", "said"), [({"max_dph": "lots"}, "valid number"), ({"min_instances": "99"}, "is above max_instances")]
)
def test_a_bad_policy_value_is_explained_and_nothing_typed_is_lost(operator, typed, said):
    page = operator.post(POLICY, policy_form(target_rate="321", **typed)).text
    assert said in page
    assert 'value="321"' in page
    assert not PolicyVersion.objects.exists()


def test_a_new_token_is_shown_once(operator):
    secret = re.search(r"pht_[\w-]+", operator.post(NEW_TOKEN, {"name": "script", "role": "viewer"}).text)[0]
    token = Token.objects.get(hash=digest(secret))
    assert secret not in operator.get(f"/admin/fleet/token/{token.pk}/change/").text
