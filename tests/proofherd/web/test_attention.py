import re
from datetime import timedelta

from agent.models import Hold, Knowledge, Proposal
from fleet import clock
from fleet.models import Action, Alert, Halt, Instance, Notice, PolicyVersion, Status, change_policy
from fleet.operator import schedule
from tests.support.browser import assert_usable
from tests.support.pages import login, queries

HOUR = timedelta(hours=1)


def add_needs(now, number):
    """One of each kind that needs attention, beside one that no longer does."""

    def alert(name, severity, **state):
        key = f"{name} {number}"
        return Alert.objects.create(key=key, text=key, severity=severity, created_at=now, seen_at=now, **state)

    for severity in ("critical", "warning", "info"):
        raised = alert(severity, severity)
    alert("resolved", "critical", resolved_at=now)
    alert("acknowledged", "critical", acknowledged_at=now)
    alert("snoozed", "warning", snoozed_until=now + HOUR)
    Notice.objects.create(alert=raised, target="failing", severity="info", due_at=now, failures=2)
    Notice.objects.create(alert=raised, target="delivered", severity="info", delivered_at=now)
    written = {"author": "ada", "by_operator": True, "created_at": now, "updated_at": now}
    directive = Knowledge.objects.create(text=f"Keep it small, {number}.", **written)
    Knowledge.objects.create(text=f"Wait, {number}.", waiting=True, **written)
    for end in (now + HOUR, now - HOUR):
        asked = {"kind": "stop", "actor": "rules", "cause": "idle", "vast_id": 1, "outcome": "awaiting_approval"}
        Action.objects.create(created_at=now, updated_at=now, expires_at=end, **asked)
        Hold.objects.create(step="grow", entry=str(directive), created_at=now, until=end)
        Proposal.objects.create(directive=directive, setting="max_dph", value="3", created_at=now, expires_at=end)
    for offset, (phase, passed) in enumerate((("booting", False), ("booting", None), ("gone", False))):
        rented = {"vast_id": 10 * number + offset, "gpu_name": "RTX 4090", "created_at": now, "phase_since": now}
        Instance.objects.create(phase=phase, bench_passed=passed, **rented)


def said(client):
    return [need.text for need in client.get("/admin/").context["needs"]]


def test_each_count_leads_a_viewer_to_exactly_its_rows_in_constant_queries(db):
    viewer = login("viewer")
    Status.set(monitored_at=clock.now())
    assert "Nothing needs attention" in viewer.get("/admin/").text
    add_needs(clock.now(), 1)
    few = queries(viewer, "/admin/")
    add_needs(clock.now(), 2)
    assert queries(viewer, "/admin/") == few
    needs = viewer.get("/admin/").context["needs"]
    assert (len(needs), needs[0].text) == (9, "critical alerts")
    for need in needs:
        assert (need.count, viewer.get(need.address).context["cl"].result_count) == (2, 2), need
    totals = re.findall(r'<a href="([^"]+)">(\d+) (?:instances|alerts are open)', viewer.get("/admin/").text)
    listed = [(int(count), viewer.get(address).context["cl"].result_count) for address, count in totals]
    assert listed == [(4, 4), (10, 10)]


def test_a_standstill_is_named_even_while_the_stored_policy_is_invalid(db):
    viewer, now = login("viewer"), clock.now()
    assert said(viewer)[0].startswith("The monitor has not run yet")
    Status.set(monitored_at=now, cycled_at=now - HOUR)
    change_policy({"paused": True}, "ada")
    cycle, pause = said(viewer)
    assert ("cycle last ran 60 min ago" in cycle, "paused" in pause) == (True, True)
    Status.set(monitored_at=now - HOUR)
    Halt.objects.create(created_at=now - HOUR, author="ada", ended_at=now)
    Halt.objects.create(created_at=now, author="ada")
    PolicyVersion.objects.create(values={"max_dph": "lots"})
    policy, halt, monitor = viewer.get("/admin/").context["needs"]
    assert ("invalid (max_dph" in policy.text, "monitor last ran 60 min ago" in monitor.text) == (True, True)
    assert "$10/h</del> → <ins>lots" in viewer.get(policy.address).text
    assert viewer.get(halt.address).context["cl"].result_count == 1
    assert viewer.get("/admin/fleet/instance/?show=unhealthy").status_code == 200


def test_an_operator_goes_from_the_front_page_to_what_is_wrong_and_to_the_policy(console, live_server):
    page = console
    add_needs(clock.now(), 1)
    change_policy({"paused": True, "time_zone": "Asia/Tokyo"}, "ada")
    schedule.add({"target_rate": 200}, "ada", clock.now(), ends_at=clock.now() + HOUR)
    page.goto(f"{live_server.url}/admin/")
    assert not page.get_by_role("link", name="Leases").is_visible()
    assert_usable(page)
    page.get_by_role("link", name="1 unhealthy instance").click()
    page.get_by_text("under the pass mark").wait_for()
    assert page.locator("#result_list tbody th").all_inner_texts() == ["10"]
    assert_usable(page)

    page.get_by_role("link", name="Home").click()
    page.get_by_role("link", name="Automatic actions are paused").click()
    assert "JST" in page.get_by_role("group", name="Size of the fleet").get_by_text("timed change by ada").inner_text()
    assert_usable(page)
    page.get_by_role("group", name="Control").get_by_label("paused").uncheck()
    assert not page.get_by_label("switch_market").is_checked()
    page.get_by_label("switch_market").check()
    page.get_by_role("group", name="Limits on money").get_by_label("max_dph").fill("$4")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Save the policy").click()
    page.get_by_text("The policy is saved.").wait_for()
    assert page.locator("#result_list tbody tr").first.locator("dd").all_inner_texts() == [
        "true → false",
        "$10/h → $4/h",
        "false → true",
    ]
    page.locator("#nav-sidebar").get_by_role("link", name="Change the policy").click()
    page.get_by_role("link", name="add a scheduled change").click()
    page.wait_for_url("**/scheduledchange/add/")
