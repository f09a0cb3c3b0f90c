"""Every click takes effect or says that it failed, whenever a refresh arrives."""

import pytest
from playwright.sync_api import expect

from fleet.models import current_policy
from tests.support.browser import held, refresh


@pytest.fixture
def dashboard(market, visit, page, settings, live_server):
    settings.TICK_SPEED = 0.01  # So the only refreshes are those that the test asks for.
    market.policy(mode="observe")
    visit("/")
    page.on("dialog", lambda dialog: dialog.accept())
    expect(page.get_by_role("heading", name="History")).to_be_visible()
    return f"{live_server.url}/"


def press_as_it_refreshes(page, dashboard):
    page.get_by_role("button", name="Pause").hover()
    with held(page, dashboard, lambda: refresh(page)):
        page.mouse.down()
    page.mouse.up()
    expect(page.locator("#said")).to_have_text("Paused. Rentals go on billing.")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()

    with held(page, dashboard, lambda: refresh(page)):
        page.keyboard.down("Space")
    page.keyboard.up("Space")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert not current_policy().paused


def confirm_as_it_refreshes(page, dashboard):
    with held(page, "**/policy/mode", page.get_by_role("button", name="Auto").click):
        with held(page, dashboard, lambda: refresh(page)):
            pass
        page.get_by_role("button", name="Auto").evaluate("button => button.remove()")
    expect(page.locator("#said")).to_contain_text("The mode is now auto.")
    expect(page.get_by_role("heading", level=1)).to_contain_text("auto mode")


def fail_beside_a_success(page, dashboard):
    page.route("**/policy/pause", lambda route: route.abort(), times=1)
    with held(page, "**/policy/mode", page.get_by_role("button", name="Approve").dblclick):
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#said")).to_contain_text("this may not have been done")
    expect(page.locator("#said.critical")).to_contain_text("The mode is now approve.")
    expect(page.locator("#said")).to_contain_text("this may not have been done")


def meet_a_server_error(page, dashboard):
    page.route("**/policy/pause", lambda route: route.fulfill(status=502, content_type="text/html", body="<h1>Down"))
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#said.critical")).to_contain_text("status 502")


def send_twice(page, dashboard):
    page.goto(f"{dashboard}activity/conversation")
    box = page.get_by_label("Message to the agent")
    box.fill("One")
    with held(page, "**/messages/add", lambda: box.press("Enter")):
        box.press_sequentially("Two\n")
    expect(page.locator("#said")).to_contain_text("That was not sent")
    expect(page.locator(".by-operator .words")).to_have_text("One")
    expect(box).to_have_value("Two")


def test_no_refresh_loses_a_click_or_its_reply(page, dashboard):
    for step in (
        press_as_it_refreshes,
        confirm_as_it_refreshes,
        fail_beside_a_success,
        meet_a_server_error,
        send_twice,
    ):
        step(page, dashboard)
