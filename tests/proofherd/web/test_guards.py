import pytest

from fleet.models import Action, Instance
from proofherd.web.guards import POLICY
from tests.support.browser import assert_usable
from tests.support.command import wait_for


def test_every_kind_of_response_carries_the_policy(admin_client, client):
    replies = [admin_client.get(path) for path in ("/", "/admin/", "/api/docs", "/api/policy", "/nowhere", "/%00")]
    replies += [client.get("/"), client.get("/static/favicon.svg"), client.get("/", headers={"Host": "other.example"})]
    assert {reply.status_code for reply in replies} == {200, 302, 400, 404}
    assert {reply["Content-Security-Policy"] for reply in replies} == {POLICY}
    assert "unsafe" not in POLICY


def test_the_browser_runs_no_script_that_finds_its_way_into_a_page(page, live_server):
    page.goto(f"{live_server.url}/login")
    page.evaluate("""document.body.insertAdjacentHTML("beforeend", '<a onclick="window.ran = 1">Injected</a>')""")
    page.get_by_text("Injected").dispatch_event("click")
    assert page.evaluate("window.ran") is None
    wait_for(lambda: page.title() and page.violations)
    assert page.violations.pop()  # Left there, it would fail this test, as it would any other.


@pytest.mark.slow
def test_every_page_works_under_the_policy_passes_axe_and_fits_a_phone(
    transactional_db, make_herd, console, live_server
):
    make_herd(demand=60, policy={"target_rate": 50}, reports=True).boot()
    row, action = Instance.objects.get(), Action.objects.first()
    tabs = ("actions", "alerts", "conversation", "notes", "knowledge", "summary")
    paths = ["/", "/setup", "/offers", "/machines", f"/machines/{row.machine_id}", f"/instances/{row.vast_id}"]
    paths += [*(f"/activity/{tab}" for tab in tabs), f"/activity/actions/{action.pk}", "/login"]
    paths += ["/admin/", "/admin/fleet/instance/", f"/admin/fleet/instance/{row.pk}/change/", "/admin/fleet/token/add/"]
    paths += ["/admin/fleet/policyversion/add/", "/admin/auth/user/add/", "/admin/password_change/"]
    for path in paths:
        assert console.goto(live_server.url + path, wait_until="networkidle").status == 200, path
        assert_usable(console)
        assert console.violations == [], path
    console.goto(f"{live_server.url}/api/docs")
    console.locator(".opblock-get", has=console.locator('[data-path="/api/policy"]')).click()
    console.get_by_role("button", name="Try it out").click()
    console.get_by_role("button", name="Execute").click()
    assert "max_dph" in console.inner_text(".live-responses-table")
