"""The schedule in the console and in the admin, which share one form."""

import pytest
from playwright.sync_api import expect

from fleet.models import ScheduledChange, current_policy
from fleet.operator import schedule
from tests.fleet.admin.conftest import confirm
from tests.support.browser import assert_usable
from tests.support.orders import three_workers
from tests.support.pages import login, queries

PAGES = ("/schedule", "/admin/fleet/scheduledchange/add/")
FORM = {"setting1": "max_dph", "value1": "$8", "end": "2h", "key": "one form"}


def test_an_operator_schedules_cheaper_weekends_sees_the_week_and_cancels(visit, page, make_herd):
    make_herd(policy={"time_zone": "Europe/Berlin"})
    visit("/schedule")
    page.get_by_label("Setting", exact=True).select_option("max_dph")
    page.get_by_label("Value", exact=True).fill("4")
    page.get_by_label("Every week").fill("wekends")
    page.keyboard.press("Enter")
    expect(page.locator("#add")).to_contain_text("'wekends' is not a weekly window")
    page.get_by_label("Every week").fill("weekends")
    page.get_by_role("button", name="Add to the schedule").dblclick()
    expect(page.locator("main")).to_contain_text("It first opens on Sat 10 Jan 2026, 00:00 CET.")
    page.reload()
    expect(page.locator(".scheduled")).to_have_count(1)
    expect(page.locator(".stretches strong")).to_have_text(["Now", "Sat 10 Jan, 00:00 CET", "Mon 12 Jan, 00:00 CET"])
    expect(page.locator(".stretches dd")).to_have_text(["10", "4", "10"])
    assert_usable(page)

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel change").click()
    expect(page.locator("#said")).to_contain_text("Cancelled scheduled change")
    expect(page.locator("#changes")).to_contain_text("Nothing is scheduled")


@pytest.mark.parametrize("path", PAGES)
def test_a_form_sent_twice_makes_one_change_and_an_edited_one_another(herd, path):
    operator = login("operator")
    assert "Not saved yet" in operator.post(path, FORM | {"preview": ""}).text
    for mistake, cause in (({"value1": ""}, "Give max_dph a value"), ({"value2": "3"}, "Choose the setting that")):
        assert cause in operator.post(path, FORM | mistake).text
    assert login("viewer").post(path, FORM).status_code == 403
    assert not ScheduledChange.objects.exists()
    for _ in range(2):
        assert "It is in force now." in operator.post(path, FORM, follow=True).text
        herd.sim.advance(minutes=5)
    assert (ScheduledChange.objects.count(), current_policy().max_dph) == (1, 8)
    operator.post(path, FORM | {"value1": "7"})
    assert (ScheduledChange.objects.count(), current_policy().max_dph) == (2, 7)


def test_a_change_that_would_stop_workers_is_shown_first_and_the_admin_cancels_it(make_herd):
    three_workers(make_herd)
    operator, form = login("operator"), FORM | {"value1": "0.5"}
    asked = operator.post("/schedule", form)
    assert ("will stop" in asked.text, current_policy().max_dph) == (True, 10)
    operator.post("/schedule", form | {"seen": asked.context["form"].fingerprint})
    row = ScheduledChange.objects.get()
    assert login("viewer").post(f"/schedule/{row.pk}/cancel").status_code == 403
    assert "max_dph=0.5" in operator.get(f"/admin/fleet/scheduledchange/{row.pk}/change/").text
    assert "max_dph is now 10." in confirm(operator, "cancel", [row]).text


def test_the_pages_keep_their_query_counts_and_show_names_as_text(herd):
    viewer, counts = login("viewer"), []
    for day in ("Mon", "Tue", "Wed"):
        schedule.add({"max_dph": 4}, "<i>ada</i>", herd.clock.now(), weekly=day)
        counts.append(
            [queries(viewer, path) for path in ("/schedule", "/admin/fleet/scheduledchange/", "/api/schedule")]
        )
    assert counts[1] == counts[2]
    text = viewer.get("/schedule").text
    assert ("&lt;i&gt;ada" in text, "<i>" in text, "Cancel" in text, 'id="add"' in text) == (True, False, False, False)
