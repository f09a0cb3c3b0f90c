"""The dashboard and Agent Activity in Chromium, against the real server."""

from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from fleet.models import Action, Alert, Instance, Note, current_policy
from fleet.operator import alerts, notes
from fleet.rules.concerns import Concern, Severity
from tests.agent.knowledge.test_steering import enforce
from tests.agent.speaking import answer, say
from tests.support.browser import assert_usable
from tests.support.model import call


def refresh(page):
    page.evaluate("htmx.trigger(document.body, 'changed')")


def press(page, control):
    control.focus()
    page.keyboard.press("Enter")


def test_an_operator_steers_the_fleet_by_keyboard(make_herd, console, live_server):
    page, herd = console, make_herd(policy={"mode": "approve", "target_rate": 30})
    page.on("dialog", lambda dialog: dialog.accept())
    herd.sim.advance(hours=1)
    herd.cycle()
    Alert.objects.all().delete()
    alerts.raise_alert(Concern("fan", Severity.WARNING, "A <b>fan</b> is loud."), "test", herd.clock.now())
    page.reload()
    expect(page.get_by_role("link", name="1 approval and 1 alert")).to_be_visible()
    expect(page.get_by_role("img", name="Demand, proofs/h")).to_be_visible()
    assert_usable(page)

    press(page, page.get_by_role("button", name="Approve launch"))
    expect(page.locator("#lists")).to_contain_text("min left")
    assert Action.objects.get(instance=Instance.objects.get()).decided_by == "operator"

    press(page, page.get_by_text("Feedback", exact=True))
    page.keyboard.press("Tab")
    page.keyboard.type("Ignore fans")
    page.keyboard.press("Home")
    alerts.raise_alert(Concern("fan", Severity.WARNING, "A fan is louder."), "test", herd.clock.now())
    refresh(page)
    expect(page.get_by_text("A fan is louder.")).to_be_visible()
    page.keyboard.type("Always: ")
    page.keyboard.press("Enter")
    expect(page.locator("#said")).to_contain_text("Your feedback is now directive")
    expect(page.get_by_text("A fan is louder.")).to_have_count(0)

    press(page, page.get_by_role("button", name="Pause"))
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    press(page, page.get_by_role("button", name="Auto"))
    expect(page.get_by_role("heading", level=1)).to_contain_text("auto mode")
    assert current_policy().paused

    press(page, page.get_by_role("link", name="Activity"))
    press(page, page.get_by_role("link", name="Knowledge"))
    expect(page.locator(".by-operator .words")).to_have_text("Always: Ignore fans")

    notes.add(7, "Slow disk", author="agent", by_operator=False, now=herd.clock.now())
    press(page, page.get_by_role("link", name="Notes"))
    page.wait_for_url(f"{live_server.url}/activity/notes")
    box = page.get_by_label("New note on machine 7")
    box.fill("<i>Good</i> host")
    box.press("Enter")
    mine = page.locator(".by-operator")
    expect(mine.locator(".words")).to_have_text("<i>Good</i> host")
    expect(box).to_have_value("")
    press(page, mine.get_by_text("Edit", exact=True))
    assert_usable(page)
    mine.get_by_role("textbox").fill("Great host")
    mine.get_by_role("textbox").press("Enter")
    expect(mine.locator(".words")).to_have_text("Great host")
    press(page, page.get_by_role("button", name="Clear all"))
    expect(page.get_by_text("No notes.")).to_be_visible()
    assert Note.objects.filter(archived_by="operator").count() == 2


def test_typed_text_outlives_a_refusal_and_an_expired_login(page, live_server, admin_user):
    def log_in(tab):
        tab.get_by_label("Username").fill("admin")
        tab.get_by_label("Password").fill("password")
        tab.keyboard.press("Enter")

    page.goto(f"{live_server.url}/activity/conversation")
    log_in(page)
    page.wait_for_url(f"{live_server.url}/activity/conversation")
    box = page.get_by_label("Message to the agent")
    box.fill("a" * 4001)
    box.press("Enter")
    expect(page.locator("#said")).to_contain_text("the limit is 4,000")
    expect(box).to_have_value("a" * 4001)

    box.fill("Why so dear?")
    Session.objects.all().delete()
    box.press("Enter")
    expect(page.locator("#expired")).to_be_visible()
    expect(page.get_by_label("Password")).to_have_count(0)
    with page.expect_popup() as opened:
        page.evaluate("void window.open('/login')")
    log_in(opened.value)
    opened.value.wait_for_url(f"{live_server.url}/")
    opened.value.close()
    box.press("Enter")
    expect(page.locator(".by-operator")).to_contain_text("Why so dear?")
    expect(page.locator("#expired")).to_be_hidden()

    # The fragment that a machine's page embeds, and an edit whose note goes away.
    page.evaluate("htmx.ajax('GET', '/machines/7/notes', {target: 'main', swap: 'beforeend'})")
    page.get_by_label("New note on machine 7").fill("Loud fan")
    page.keyboard.press("Enter")
    press(page, page.get_by_text("Edit", exact=True))
    draft = page.get_by_label("Text of note")
    draft.fill("Loud fan, since May")
    notes.clear(7, "ann", Note.objects.get().created_at)
    refresh(page)
    expect(page.locator("#notes-7.held")).to_be_visible()
    expect(draft).to_have_value("Loud fan, since May")


def test_messages_become_cards_and_a_hold_that_one_click_settles(model, working, console, live_server):
    page, herd, vast_id = console, working, working.sim.live[0]
    enforce(herd.clock.now(), "max_dph", "5")
    stop, pause = say(herd, f"Stop instance {vast_id}"), say(herd, "Pause rentals until Monday")
    herd.policy(target_rate=150)
    answer(
        herd,
        model,
        call("stop_instance", instance_id=vast_id, reason=f"Message {stop.pk}."),
        call("propose", message_id=pause.pk, setting="paused", value=True, hours=48),
        call("hold", step="grow", entry=f"message {pause.pk}", hours=24, reason="Until you confirm the pause."),
    )
    page.reload()
    stopping, pausing = (page.locator(".proposal", has_text=message.text) for message in (stop, pause))
    expect(stopping).to_contain_text("The plan will rent 2 instances")
    expect(pausing).to_contain_text("The plan does nothing during the pause")

    stopping.get_by_role("button", name="Confirm").click()
    expect(page.locator("#said")).to_contain_text(f"Confirmed. Stop instance {vast_id}.")
    pausing.get_by_role("button", name="Confirm").click()
    expect(page.locator(".proposal")).to_have_count(0)
    page.get_by_role("button", name="Lift the hold").click()
    expect(page.get_by_text("On hold:")).to_have_count(0)

    page.goto(f"{live_server.url}/activity/knowledge")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_label("Text of directive").fill("Spend what it takes.")
    page.get_by_label("What becomes of the enforcement").select_option("end")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("advisory", exact=True)).to_be_visible()
    page.goto("about:blank")

    herd.cycles(5, 1)
    assert (herd.instance(vast_id).phase, current_policy().max_dph, current_policy().paused) == ("stopped", 10, True)
    herd.sim.set_demand(0)
    herd.sim.advance(hours=48)
    herd.monitor()
    assert not current_policy().paused
