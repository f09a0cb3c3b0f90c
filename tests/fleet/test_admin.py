import html
import re
from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from agent.models import Knowledge
from fleet import alerts, notes
from fleet.admin.policy import PolicyForm
from fleet.auth import role_of, set_role
from fleet.models import Action, Alert, Instance, Machine, Note, PolicyVersion, Token, change_policy, current_policy
from fleet.models.access import digest
from fleet.rules.concerns import Concern, Severity

POLICY, NEW_TOKEN = "/admin/fleet/policyversion/add/", "/admin/fleet/token/add/"
PASSWORD = "a test's password"


def login(name):
    user, client = User(username=name), Client()
    set_role(user, name)
    client.force_login(user)
    return client


@pytest.fixture
def operator(db):
    return login("operator")


def address(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


def ask(client, action, rows):
    form = {"action": action, "_selected_action": [row.pk for row in rows]}
    return form, client.post(address(type(rows[0])), {**form, "index": 0}, follow=True)


def confirm(client, action, rows, **typed):
    form, question = ask(client, action, rows)
    return client.post(address(type(rows[0])), {**form, **question.context["form"].initial, **typed}, follow=True)


def policy_form(**typed):
    """What a browser would send from the form as it is now."""
    shown = PolicyForm().initial
    return {**shown, **{f"initial-{name}": value for name, value in shown.items()}, **typed}


def save_policy(client, form):
    return client.post(POLICY, {**form, "save": client.post(POLICY, form).context["previewed"]})


def queries(client, url):
    with CaptureQueriesContext(connection) as made:
        assert client.get(url).status_code == 200, url
    return len(made)


def test_every_model_is_listed_in_constant_queries_and_a_viewer_changes_none(make_herd, operator, monkeypatch):
    make_herd(demand=150, policy={"target_rate": 150}).boot()
    Token(name="script", role="viewer").mint()
    viewer, pages = login("viewer"), admin.site._registry
    assert {model for app in ("fleet", "agent") for model in apps.get_app_config(app).get_models()} <= set(pages)
    hidden = [Token.objects.get().hash, *User.objects.values_list("password", flat=True)]
    hidden = [*filter(None, hidden), *Instance.objects.values_list("uuid", flat=True)]
    for model, page in pages.items():
        url = address(model)
        assert viewer.get(url, {"q": "4090"}).status_code == (403 if model is Token else 200), url
        assert viewer.post(f"{url}add/").status_code == 403, url
        addable = model in (Token, PolicyVersion, Note, Knowledge, User)
        assert (operator.get(f"{url}add/").status_code == 200) == addable, url
        if not (row := model.objects.first()):
            continue
        many = queries(operator, url)
        monkeypatch.setattr(page, "list_per_page", 1)
        assert queries(operator, url) == many, url
        change = f"{url}{row.pk}/change/"
        shown = (operator if model is Token else viewer).get(change)
        assert (shown.status_code, [secret for secret in hidden if secret in shown.text]) == (200, []), url
        assert viewer.post(change).status_code == operator.post(f"{url}{row.pk}/delete/").status_code == 403, url
        assert (operator.post(change).status_code != 403) == (model in (Alert, Instance, Machine, Token, User)), url
        assert page.get_actions(shown.wsgi_request) == {} or model is Token, url
    assert viewer.get("/admin/fleet/instance/?token_hash__startswith=a").status_code == 400
    assert viewer.post(f"/admin/auth/user/{User.objects.first().pk}/password/").status_code == 403
    assert viewer.get("/admin/password_change/").status_code == 200


def test_a_machines_page_signs_its_notes_and_leaves_alone_what_was_not_edited(herd, operator):
    now = herd.clock.now()
    kept, edited, gone = (notes.add(7, text, author="agent", by_operator=False, now=now) for text in "abc")
    Machine.objects.update(stance="avoid", failures=77)  # After the page was opened.
    form = {"stance": "neutral", "initial-stance": "neutral", "notes-TOTAL_FORMS": 4, "notes-INITIAL_FORMS": 3}
    for place, note in enumerate((kept, edited, gone)):
        form |= {
            f"notes-{place}-id": note.pk,
            f"notes-{place}-text": note.text,
            f"initial-notes-{place}-text": note.text,
        }
    form |= {"notes-1-text": "b\r\n2", "notes-2-archive": "on"}
    url = "/admin/fleet/machine/7/change/"
    assert "the limit is 2,000" in operator.post(url, {**form, "notes-3-text": "x" * 2001}).text
    operator.post(url, {**form, "notes-3-text": "<b>mine"})
    assert list(
        Note.objects.order_by("id").values_list("text", "author", "by_operator", "edited_by", "archived_by")
    ) == [
        ("a", "agent", False, "", ""),
        ("b\n2", "agent", False, "operator", ""),
        ("c", "agent", False, "", "operator"),
        ("<b>mine", "operator", True, "", ""),
    ]
    assert Machine.objects.values_list("stance", "stance_author").get() == ("avoid", "")
    assert "&lt;b&gt;mine" in login("viewer").get(url).text
    operator.post(
        url, {"stance": "blocked", "stance_author": "another", "notes-TOTAL_FORMS": 0, "notes-INITIAL_FORMS": 0}
    )
    assert Machine.objects.values_list("stance", "stance_author", "failures").get() == ("blocked", "operator", 77)


def test_a_block_needs_a_reason_and_an_end_that_is_to_come(herd, operator):
    rows, end = [Machine.objects.create(id=id) for id in (7, 8)], herd.clock.now() + timedelta(days=1)
    refused = confirm(operator, "block", rows, expires_at="2001-01-01T00:00")
    assert set(refused.context["form"].errors) == {"reason", "expires_at"}
    confirm(operator, "block", rows, reason="Slow.", expires_at=end.isoformat())
    stances = Machine.objects.values_list("stance", "stance_reason", "stance_author", "stance_expires_at")
    assert list(stances) == [("blocked", "Slow.", "operator", end)] * 2


def test_feedback_on_an_alert_becomes_knowledge(herd, operator):
    alert = alerts.raise_alert(Concern("x", Severity.INFO, "Odd."), "test", herd.clock.now())
    confirm(operator, "acknowledge", [alert], feedback="That is fine.")
    assert (Alert.objects.get().acknowledged_by, Knowledge.objects.get().text) == ("operator", "That is fine.")


def test_a_destroy_asks_and_reports_and_passes_a_pin_only_when_overridden(make_herd, operator, monkeypatch):
    herd = make_herd(demand=150, policy={"target_rate": 150})
    herd.sim.advance(hours=1)
    herd.cycle()
    pinned, free = rows = list(Instance.objects.all()[:2])
    destroys = Action.objects.filter(kind="destroy").order_by("id").values_list("vast_id", "rule", "author")
    ask(operator, "pin", [pinned])
    form, question = ask(operator, "destroy", rows)
    assert not destroys.exists()

    depths, outer, destroy = [], len(connection.atomic_blocks), herd.outside.vast.destroy
    monkeypatch.setattr(
        herd.outside.vast, "destroy", lambda id: (depths.append(len(connection.atomic_blocks)), destroy(id))[1]
    )
    form |= question.context["form"].initial
    report = operator.post(address(Instance), form)
    assert list(destroys.all()) == [(pinned.vast_id, 10, "operator"), (free.vast_id, None, "operator")]
    assert [result["key"] for result in report.context["overridable"]] == [pinned.pk]
    operator.post(address(Instance), form)
    assert depths == [outer]
    operator.post(address(Instance), {**form, "_selected_action": pinned.pk, "override": "on"})
    assert Action.objects.first().verdict == "The operator overrode rule 10."
    assert LogEntry.objects.filter(user__username="operator", change_message="Pin: done.").exists()


def test_launches_are_approved_and_rejected_once(make_herd, operator):
    herd = make_herd(demand=150, policy={"target_rate": 150, "mode": "approve"})
    herd.sim.advance(hours=1)
    yes, no, *_ = herd.cycle().actions
    confirm(operator, "reject", [no], reason="Too dear.")
    results = confirm(operator, "approve", [yes, no]).context["results"]
    assert {result["key"]: result["outcome"] for result in results} == {yes.pk: "done", no.pk: "refused"}
    assert Instance.objects.get().offer_id == yes.offer_id


def test_the_preview_shows_both_plans_and_saves_only_what_it_showed(make_herd, operator, settings):
    herd = make_herd(demand=150, policy={"target_rate": 150, "mode": "observe"})
    herd.sim.advance(hours=1)
    herd.cycle()
    settings.CONNECT = "no.outside.call"
    preview = operator.post(POLICY, policy_form(max_instances="1")).context
    before, after = (len(side["plan"].steps) for side in preview["plans"])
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


def test_a_token_is_shown_once_and_works_until_it_is_revoked(operator):
    new = {"name": "script", "role": "viewer"}
    assert "must be in the future" in operator.post(NEW_TOKEN, {**new, "expires_at": "2001-01-01T00:00"}).text
    secret = re.search(r"pht_[\w-]+", operator.post(NEW_TOKEN, new).text)[0]
    token, script = Token.objects.get(hash=digest(secret)), Client(headers={"authorization": f"Bearer {secret}"})
    assert secret not in operator.get(f"/admin/fleet/token/{token.pk}/change/").text
    assert script.get("/api/machine-notes").status_code == 200
    confirm(operator, "revoke", [token])
    assert script.get("/api/machine-notes").status_code == 401


def test_an_operator_chooses_the_role_of_any_login_but_their_own(operator, admin_user):
    operator.post(
        "/admin/auth/user/add/", {"username": "new", "role": "operator", "password1": PASSWORD, "password2": PASSWORD}
    )
    new = Client()
    assert new.login(username="new", password=PASSWORD)
    for user in User.objects.all():
        assert new.get(f"/admin/auth/user/{user.pk}/change/").status_code == 200
        assert new.post(f"/admin/auth/user/{user.pk}/change/", {"role": "viewer", "is_active": "on"}).status_code == 302
    assert {user.username: role_of(user) for user in User.objects.all()} == {
        "new": "operator",
        "operator": "viewer",
        "admin": "viewer",
    }
