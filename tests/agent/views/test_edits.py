"""Editing in the console and the admin, in Chromium: nothing is lost or doubled, and each receipt is true."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from agent.knowledge import store
from agent.models import Knowledge, Message
from fleet import clock
from fleet.gate import orders
from fleet.models import Alert, Instance, Machine, Note, Token, change_policy, current_policy
from fleet.operator import alerts, notes
from fleet.rules.concerns import Concern, Severity
from fleet.rules.state import Stance
from tests.agent.knowledge.test_steering import enforce
from tests.support.browser import refresh

MACHINE_IN_ADMIN = "/admin/fleet/machine/7/change/"


@pytest.fixture(autouse=True)
def quiet(settings):
    settings.TICK_SPEED = 0.01  # So the only refreshes are those that a test asks for.


def anns_note(text, machine_id=7):
    return notes.add(machine_id, text, author="ann", by_operator=True, now=clock.now())


def click(page, name="Save"):
    """A button that loads a page."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def act_on_all(page, action):
    page.locator("#action-toggle").check()
    page.locator("[name=action]").select_option(action)
    click(page, "Go")


def receipt(page):
    return page.locator("#said, .messagelist")


def expect_versions(page, stored, typed):
    expect(page.locator(".question-asked")).to_contain_text("bob changed")
    expect(page.locator(".versions dd")).to_contain_text([stored, typed])


def test_saving_over_another_operators_words_shows_both_first(page, visit):
    note, directive = anns_note("Slow"), store.add("Thrift", author="ann", by_operator=True, now=clock.now())
    editors = [
        (note, "/activity/notes", f"#note-{note.pk}-text"),
        (note, f"/admin/fleet/note/{note.pk}/change/", "#id_text"),
        (note, MACHINE_IN_ADMIN, "#id_notes-0-text"),
        (directive, "/activity/knowledge", f"#entry-{directive.pk}-text"),
        (directive, f"/admin/agent/knowledge/{directive.pk}/change/", "#id_text"),
    ]
    for entry, path, field in editors:
        theirs, mine, live = f"<b>Theirs</b> on {path}", f"Mine\non {path}", path.startswith("/activity")
        visit(path)
        if live:
            page.get_by_text("Edit", exact=True).click()
        page.locator(field).fill(mine)
        type(entry).objects.update(text=theirs, edited_by="bob")
        if live:
            refresh(page)
            expect(page.locator(".words")).to_have_text(theirs)
        page.get_by_role("button", name="Save", exact=True).click()
        expect_versions(page, theirs, mine)
        expect(page.locator(field)).to_have_value(mine)
        assert type(entry).objects.get().text == theirs

        page.wait_for_load_state()
        page.get_by_role("button", name="Save", exact=True).click()
        expect(receipt(page)).to_contain_text("saved", ignore_case=True)
        assert type(entry).objects.values_list("text", "author", "edited_by").get() == (mine, "ann", "admin")
        expect(page.get_by_text("edited by admin") if path != MACHINE_IN_ADMIN else receipt(page)).to_be_visible()

    visit(MACHINE_IN_ADMIN)
    expect(page.locator("#notes-0 .field-signed")).to_contain_text("Edited by admin")


def test_a_stance_form_shows_what_is_stored_and_undoes_no_block(page, visit):
    def stored():
        return Machine.objects.values_list("stance", "stance_reason", "stance_expires_at", "stance_author").get()

    change_policy({"time_zone": "Asia/Kathmandu"}, "ann")
    end = clock.now().replace(microsecond=5) + timedelta(days=2)
    for path, button in (("/machines/7", "Set stance"), (MACHINE_IN_ADMIN, "Save and continue editing")):
        orders.set_stance(7, Stance.AVOID, "Loud\nfans", "ann", end)
        visit(path)
        click(page, button)
        expect(page.get_by_text("Nothing was changed")).to_be_visible()
        page.locator("[name=stance]").select_option("prefer")
        click(page, button)
        assert stored() == ("prefer", "Loud\nfans", end, "admin")

        orders.set_stance(7, Stance.BLOCKED, "It lied.", "bob")
        page.get_by_label("Reason").fill("Quiet now")
        click(page, button)
        expect_versions(page, "blocked, with no end. It lied.", "Quiet now")
        assert stored() == ("blocked", "It lied.", None, "bob")
        click(page, button)
        assert stored() == ("prefer", "Quiet now", end.replace(microsecond=0), "admin")

    orders.set_stance(7, Stance.BLOCKED, "It lied again.", "bob")
    page.locator("#id_notes-0-text").fill("Only a note")
    click(page)
    expect(receipt(page).locator(".warning")).to_contain_text("theirs stays: blocked")
    assert (stored()[0], Note.objects.get().text) == ("blocked", "Only a note")


def test_saving_twice_or_reloading_makes_one(page, visit):
    Machine.objects.create(id=7)
    for path, label in (
        ("/machines/7", "New note on machine 7"),
        ("/activity/knowledge", "New directive"),
        ("/activity/conversation", "Message to the agent"),
    ):
        visit(path)
        for again in (False, True):
            page.get_by_label(label).fill("Once")
            page.keyboard.press("Enter")
            expect(page.get_by_label(label)).to_have_value("")
            assert ("again" in receipt(page).inner_text()) == again

    for path, fields in (
        ("/admin/fleet/note/add/", {"#id_on_machine": "7", "#id_text": "Once"}),
        (MACHINE_IN_ADMIN, {"#id_notes-1-text": "Once"}),
        ("/admin/agent/knowledge/add/", {"#id_text": "Once"}),
    ):
        visit(path)
        for field, text in fields.items():
            page.locator(field).fill(text)
        click(page)
        expect(receipt(page)).to_contain_text("not added again")
        expect(receipt(page)).not_to_contain_text("successfully")

    visit("/admin/fleet/token/add/")
    page.get_by_label("Name").fill("script")
    page.get_by_label("Role").select_option("viewer")
    click(page)
    expect(page.locator(".secret")).to_contain_text("pht_")
    page.reload()
    expect(page.locator(".question-asked")).to_contain_text("was already made")
    assert [model.objects.count() for model in (Note, Knowledge, Message, Token)] == [1, 1, 1, 1]
    click(page)
    assert Token.objects.count() == 2


def test_one_feedback_on_many_alerts_is_one_directive(page, visit):
    def raise_alert(number):
        return alerts.raise_alert(Concern(f"fan:{number}", Severity.WARNING, f"Fan {number}."), "test", clock.now())

    for number in range(21):
        raise_alert(number)
    visit("/admin/fleet/alert/")
    act_on_all(page, "acknowledge")
    page.get_by_label("Feedback").fill("Ignore fans")
    click(page, "Acknowledge")
    expect(page.locator(".verdict")).to_contain_text("21 alerts: done. Acknowledged. Your feedback is now directive")
    assert Message.objects.get().subject.endswith("and 20 more")

    late = raise_alert(21)
    visit("/activity/alerts")
    page.locator(f"#feedback-{late.pk}-open").click()
    page.locator(f"#feedback-{late.pk}-text").fill("Ignore fans")
    page.keyboard.press("Enter")
    expect(receipt(page)).to_contain_text(f"Your feedback is now {Knowledge.objects.get()}.")
    assert all(f"Fan {number}." in Knowledge.objects.get().about for number in range(22))
    assert not Alert.objects.needing_attention(clock.now())


def test_a_receipt_says_what_really_happened(page, visit):
    page.on("dialog", lambda dialog: dialog.accept())
    enforce(clock.now(), "max_instances", "30")
    change_policy({"min_instances": 25}, "bob")
    visit("/activity/knowledge")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_role("button", name="Retire").click()
    expect(page.locator("#said.warning")).to_contain_text("not undone. The setting max_instances is still 30.")

    enforce(clock.now(), "max_dph", "5")
    visit("/admin/agent/knowledge/?show=all")
    act_on_all(page, "retire")
    expect(receipt(page).locator(".success")).to_contain_text("The setting max_dph is now 10")
    expect(receipt(page).locator(".warning")).to_contain_text("cannot be undone")
    assert (current_policy().max_instances, current_policy().max_dph) == (30, 10)

    alert = Alert.objects.get()
    visit(f"/admin/fleet/alert/{alert.pk}/change/")
    click(page, "Save and continue editing")
    expect(receipt(page)).to_contain_text(f"Alert {alert.pk}: Acknowledged. It stays open")
    click(page)
    expect(receipt(page)).to_have_text("Nothing was changed: admin had already acknowledged it.")


def test_clearing_under_a_search_touches_what_was_found_and_can_be_undone(page, visit):
    def in_force():
        return sorted(Note.objects.in_force(clock.now()).values_list("text", flat=True))

    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    for text, machine_id in (("Fan one", 7), ("Fan two", 7), ("Disk", 7), ("Other", 8)):
        anns_note(text, machine_id)
    for path, found in (("/activity/notes", ".words"), ("/admin/fleet/note/", "#result_list .field-text")):
        visit(f"{path}?q=machine+%237")
        expect(page.locator(found)).to_have_text(["Disk", "Fan two", "Fan one"])

    visit("/activity/notes?q=7+fan")
    anns_note("Fan, unseen")
    page.get_by_role("button", name="Clear all 2 found").click()
    expect(receipt(page)).to_have_text("Archived 2 notes. Machine 7 still has 2 notes.")
    assert (asked[0].startswith("Archive 2 notes"), in_force()) == (True, ["Disk", "Fan, unseen", "Other"])
    page.get_by_role("button", name="Undo").click()
    expect(receipt(page)).to_have_text("Restored 2 notes.")

    visit("/admin/fleet/note/?q=fan")
    page.locator(".action-select").first.check()
    page.locator("[name=action]").select_option("clear")
    click(page, "Go")
    expect(receipt(page)).to_contain_text("Archived 3 notes.")
    assert in_force() == ["Disk", "Other"]
    with page.expect_navigation():
        page.get_by_role("link", name="what was archived").click()
    act_on_all(page, "restore")
    assert len(in_force()) == 5


def test_an_instances_id_is_not_taken_for_a_machines(page, visit):
    now = clock.now()
    Instance.objects.create(vast_id=900, machine=Machine.objects.create(id=7), created_at=now, phase_since=now)
    for path, text, button in (
        ("/activity/notes", "#note-text", "Add"),
        ("/admin/fleet/note/add/", "#id_text", "Save"),
    ):
        visit(path)
        page.get_by_label("Machine id").fill(" #900 ")
        page.locator(text).fill(path)
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.locator(".question-asked")).to_contain_text("instance 900 is on machine 7")
        page.get_by_role("button", name="Add it to machine 7").click()
        expect(receipt(page)).to_have_text("Note added to machine 7.")
    assert [(machine.id, machine.notes.count()) for machine in Machine.objects.all()] == [(7, 2)]
