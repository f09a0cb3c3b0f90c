from playwright.sync_api import expect

from fleet.models import Action, Instance, Machine
from fleet.operator import logs, notes
from sim.simulator import Machine as Box
from tests.support.browser import assert_usable


def test_an_operator_reads_a_note_blocks_deploys_and_follows_a_log(console, live_server, make_herd):
    page, herd = (
        console,
        make_herd(demand=40, machines=[Box(n) for n in (1, 2, 3)], policy={"target_rate": 40}, reports=True),
    )
    herd.boot().run(hours=2, every=30)
    working, now = Instance.objects.get(), herd.clock.now()
    notes.add(2, "<b>Fans</b> are loud", author="ann", by_operator=True, now=now)
    notes.add(2, "Slow to boot", author="agent", by_operator=False, now=now)

    page.goto(f"{live_server.url}/offers")
    icon, note = page.get_by_role("button", name="2 notes"), page.get_by_text("<b>Fans</b> are loud")

    def tap():
        icon.scroll_into_view_if_needed()
        box, touch = icon.bounding_box(), page.context.new_cdp_session(page)
        touch.send(
            "Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": box["x"] + 9, "y": box["y"] + 9}]}
        )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    for show in (icon.hover, tap, icon.focus):
        page.get_by_role("heading", name="Offers", exact=True).click()
        expect(note).to_be_hidden()
        show()
        expect(note).to_be_visible()
    assert_usable(page)
    page.keyboard.press("Escape")
    expect(note).to_be_hidden()

    page.get_by_role("button", name="Block machine 3").click()
    page.get_by_label("Reason").fill("Bad uplink")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="1 hidden as blocked").click()
    assert Machine.objects.get(id=3).stance_reason == "Bad uplink"

    expect(page.get_by_text("machine 3 is blocked")).to_be_visible()
    for box in page.locator("[name=offer]").all():
        box.check()
    page.get_by_role("button", name="Deploy ticked").click()
    expect(page.get_by_text("Room left afterwards")).to_be_visible()
    assert len(herd.sim.rented) == 1
    assert_usable(page)
    page.get_by_role("button", name="Rent for $0.96 an hour").dblclick()
    expect(page.get_by_text("Rule 10:")).to_be_visible()
    assert len(herd.sim.rented) == 2
    page.get_by_label("Override them").check()
    page.get_by_role("button", name="Override").click()
    expect(page.get_by_text("Rule 10:")).to_be_hidden()
    assert list(Action.objects.filter(author="operator").values_list("outcome", flat=True)) == [
        "done",
        "refused",
        "done",
    ]

    logs.append(working, "cuzk", "<i>GPU</i> is warm", now)
    logs.append(working, "curio", "Task taken", now)
    page.goto(f"{live_server.url}/instances/{working.vast_id}")
    expect(page.get_by_text("Task taken")).to_be_visible()
    page.get_by_role("link", name="cuzk", exact=True).click()
    expect(page.get_by_text("Task taken")).to_be_hidden()
    logs.append(working, "cuzk", "A later line", now)
    expect(page.get_by_text("A later line")).to_be_visible()
    expect(page.get_by_text("<i>GPU</i> is warm")).to_be_visible()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == working.ssh_command
    assert_usable(page)
    page.get_by_role("link", name="machine 1").click()
    expect(page.get_by_text("Loading…")).to_be_hidden()
    assert_usable(page)
