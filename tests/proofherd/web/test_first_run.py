import io

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.test import Client

from curio.layers import Layers
from fleet import clock
from fleet.access.auth import role_of
from fleet.models import Machine, NodeHost, PolicyVersion, change_policy, current_policy, locked
from fleet.rules.cluster import Cluster
from proofherd.doctor import scripts
from proofherd.web import first_run
from tests.support.browser import assert_usable
from tests.support.pages import PASSWORD, login

FIRST = "/setup/first"


def printed_link(*arguments):
    call_command("first_login", *arguments, stdout=(out := io.StringIO()))
    return out.getvalue().strip()


def form(**typed):
    return {"username": "first", "password1": PASSWORD, "password2": PASSWORD, "code": printed_link(), **typed}


def test_the_link_makes_one_operator_and_then_is_dead(client, db):
    assert "proofherd first_login" in client.get("/login").text
    good = form()
    assert good["code"].partition("#")[2] not in client.get(FIRST).text
    assert "not this install" in client.post(FIRST, form(code="é" * 32)).text
    assert "too common" in client.post(FIRST, form(password1="password", password2="password")).text
    assert client.post(FIRST, good).url == "/"
    assert client.get("/admin/").status_code == 200
    assert Client().post(FIRST, {**good, "username": "second"}).url == "/login"
    assert role_of(User.objects.get()) == "operator"
    assert "first_login" not in Client().get("/login").text
    with pytest.raises(CommandError, match="exists already"):
        printed_link()


def test_of_two_who_use_the_link_at_once_one_gets_in(client, db, monkeypatch):
    save = first_run.FirstOperator.save

    def overtaken(self, commit):
        User.objects.create_user("quicker")
        return save(self, commit)

    monkeypatch.setattr(first_run.FirstOperator, "save", overtaken)
    assert client.post(FIRST, form()).url == "/login"
    assert User.objects.get().username == "quicker"


def test_the_next_step_is_one_at_a_time_and_then_nothing(admin_client, settings):
    def step():
        return admin_client.get("/setup/next").text

    assert ("VAST_API_KEY" in step(), "CURIO_DB_URL" in step()) == (True, False)
    settings.VAST_API_KEY = "planted"
    assert "CURIO_DB_URL" in step()
    settings.CURIO_DSN = "host=127.0.0.1 port=1"
    assert "worker image" in step()
    change_policy({"image": "example/worker:1"}, "test")
    assert "approve or auto" in step()
    change_policy({"mode": "approve"}, "test")
    assert step() == ""
    change_policy({"layout": "dedicated"}, "test")
    for layers, phrase in ((Layers(missing=("x",)), "Apply the"), (Layers(cuzk="unix:cuzk.sock"), "proofherd nodes")):
        with locked() as status:
            status.cluster = Cluster({"dedicated": layers})
            status.save()
        assert phrase in step()
    NodeHost.objects.create(name="one", started_at=clock.now(), seen_at=clock.now())
    assert step() == ""


def test_setup_leads_a_new_home_to_the_dedicated_layout_with_scripts_to_copy(console, live_server):
    console.context.grant_permissions(["clipboard-read", "clipboard-write"])
    console.goto(f"{live_server.url}/setup")
    console.get_by_role("button", name="Copy").last.click()
    console.get_by_text("Copied").wait_for()
    layer = scripts.layer(current_policy().model_copy(update={"layout": "dedicated"}))
    assert console.evaluate("navigator.clipboard.readText()") == f"{layer}\n"
    assert_usable(console)
    change_policy({"image": "example/worker:1"}, "test")
    console.reload()
    assert "127.0.0.1:9820" in console.locator("#layer").inner_text()


def test_the_checks_run_on_an_operators_request_and_are_kept(herd):
    viewer, operator = login("viewer"), login("operator")
    assert viewer.post("/setup/check").status_code == 403
    assert "not been run" in viewer.get("/setup").text
    operator.post("/setup/check")
    page = viewer.get("/setup").text
    assert ("The key works" in page, "Run by operator" in page, "Run the checks" in page) == (True, True, False)
    assert page.rindex(">warning<") < page.index(">ok<")


@pytest.mark.parametrize("policy", [{}, {"max_dph": "lots"}])
def test_with_nothing_set_no_page_crashes(admin_client, policy):
    PolicyVersion.objects.create(values=policy)
    for path in ("/", "/setup", "/offers", "/machines", "/activity/summary", "/api/offers", "/api/status", "/metrics"):
        assert admin_client.get(path).status_code != 500, path
    assert "VAST_API_KEY is not set" in admin_client.post("/setup/check", follow=True).text
    assert "No such page" in admin_client.get("/nowhere").text


def test_from_the_link_to_the_dashboard_the_policy_and_a_block(page, live_server):
    problems = []
    page.on("console", lambda message: message.type == "error" and problems.append((message.text, message.location)))

    page.goto(printed_link("--address", live_server.url))
    page.get_by_label("Username").fill("first")
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD)
    assert_usable(page)
    page.keyboard.press("Enter")
    page.wait_for_url(f"{live_server.url}/")
    page.get_by_text("Next: Connect Vast.ai.").wait_for()

    page.goto(f"{live_server.url}/admin/fleet/policyversion/add/")
    page.get_by_label("max_dph").fill("4")
    page.keyboard.press("Enter")
    page.get_by_text("The plan after saving").wait_for()
    assert_usable(page)
    assert current_policy().max_dph == 10
    page.get_by_role("button", name="Save the policy").click()
    page.get_by_text("The policy is saved.").wait_for()
    assert PolicyVersion.objects.values_list("author", "changes").get() == ("first", "max_dph=4")

    Machine.objects.create(id=7)
    page.goto(f"{live_server.url}/admin/fleet/machine/")
    page.locator("#action-toggle").check()
    page.locator("[name=action]").select_option("block")
    assert_usable(page)
    page.get_by_role("button", name="Go").click()
    page.get_by_label("Reason").fill("Too slow.")
    assert_usable(page)
    page.get_by_role("button", name="Block").click()
    page.get_by_text("Its stance is blocked.").wait_for()

    page.goto(f"{live_server.url}/admin/fleet/machine/7/change/")
    page.locator("#id_notes-0-text").fill("It throttles.")
    page.get_by_role("button", name="Save and continue editing").click()
    page.get_by_text("first (the operator's)").wait_for()
    assert_usable(page)
    assert (Machine.objects.get().stance_reason, problems) == ("Too slow.", [])
