from playwright.sync_api import expect

from fleet.models import Halt, current_policy
from tests.support.browser import assert_usable
from tests.support.orders import three_workers
from tests.support.pages import login

PAGES = ("/", "/activity/actions", "/offers", "/machines", "/machines/1", "/setup", "/admin/", "/admin/fleet/halt/")


def test_every_page_offers_an_operator_the_halt_and_tells_everyone_of_it(herd):
    operator, viewer = login("operator"), login("viewer")
    assert "not a time" in operator.post("/halt/confirm", {"until": "soon"}).text
    assert not Halt.objects.exists()
    operator.post("/halt/confirm")
    for path in PAGES:
        mine, theirs = operator.get(path).text, viewer.get(path).text
        assert (mine.count('href="/halt"'), theirs.count('href="/halt"')) == (1, 0), path
        assert ("UTC by operator" in theirs, 'id="resume"' in theirs) == (True, False), path


def test_an_operator_halts_and_resumes_from_a_phone(make_herd, console):
    page, herd = console, three_workers(make_herd)
    herd.sim.add_tasks(1, "WdPost", owner=herd.sim.live[0])
    page.on("dialog", lambda dialog: dialog.accept())
    page.set_viewport_size({"width": 390, "height": 844})
    page.get_by_role("link", name="Halt").click()
    expect(page.get_by_text("It waits for WindowPoSt")).to_be_visible()
    assert_usable(page)
    page.get_by_label("Now:").check()
    page.get_by_role("button", name="Halt the fleet").click()
    expect(page.get_by_text("It cuts off WindowPoSt")).to_be_visible()
    herd.run(minutes=5)
    page.evaluate("htmx.trigger(document.body, 'changed')")
    expect(page.locator("#halted")).to_contain_text("that no GPU bills")
    assert_usable(page)
    page.get_by_role("button", name="Resume the fleet").click()
    expect(page.locator("#said")).to_contain_text("The halt has ended. The plan will")
    expect(page.locator("#halted")).to_be_hidden()


def test_parking_asks_whether_to_stay_smaller(make_herd, admin_client):
    path = f"/instances/{three_workers(make_herd).sim.live[0]}/stop"
    question = admin_client.post(path)
    assert ("The plan will rent" in question.text, 'name="stay_smaller"' in question.text) == (True, True)
    admin_client.post(path, {"seen": question.context["seen"], "stay_smaller": "on"})
    assert current_policy().target_rate < 150
