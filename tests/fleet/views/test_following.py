"""Pages that follow a rental from its launch, and say truly how it is."""

import math
import re
from datetime import timedelta

from playwright.sync_api import expect

from fleet import clock
from fleet.models import Instance, Status
from fleet.operator import logs
from fleet.rules.health import assess
from sim.simulator import Machine as Box
from tests.fleet.views.conftest import choices, deploy


def rent(page, visit, machine_id):
    visit(f"/offers?q=machine_id={machine_id}")
    page.get_by_role("button", name="Deploy offer").click()
    page.get_by_role("button", name="Rent for").click()
    expect(page.get_by_role("heading", name="what happened")).to_be_visible()


def test_the_instances_page_follows_it_from_its_launch_to_its_death(market, page, visit):
    def shows(place, text):
        page.clock.fast_forward(16_000)
        expect(place).to_contain_text(text)

    page.clock.install()
    market.policy(mode="observe", time_zone="Asia/Tokyo")
    title, main = page.get_by_role("heading", level=1), page.locator("main")
    market.sim.fail_next("create", "done_then_timeout")
    rent(page, visit, 1)
    expect(main).to_contain_text("Vast.ai has not confirmed the launch")
    expect(main).not_to_contain_text("Rented")
    page.get_by_role("link", name="Offer 1").click()
    expect(title).to_contain_text("unconfirmed")
    expect(main).not_to_contain_text("Rented")

    market.monitor()
    row = Instance.objects.get()
    shows(main, f"Rented as instance {row.vast_id}")
    page.get_by_role("link", name=f"instance {row.vast_id}").click()
    expect(title).to_contain_text(f"Instance {row.vast_id} booting")
    expect(page.get_by_role("link", name="All its actions")).to_have_attribute(
        "href", f"/activity/actions?instance_id={row.vast_id}"
    )

    logs.append(row, "cuzk", "\n".join(f"line {n}" for n in range(80)), market.clock.now())
    shows(page.locator("#log"), "line 79")
    page.get_by_role("link", name="cuzk", exact=True).click()
    page.wait_for_url("**/*source=cuzk*")
    lines = page.get_by_label("Log lines")
    lines.evaluate("lines => lines.scrollTop = -200")
    market.sim.advance(minutes=65)
    market.monitor()
    shows(title, "working")
    expect(page.locator("#health")).to_contain_text("It is healthy")
    expect(page.locator("#timeline")).to_contain_text("Joined the cluster")

    market.sim.stop_curio(row.vast_id)
    market.sim.advance(minutes=6)
    market.monitor()
    shows(title, "not heard")
    expect(title).not_to_contain_text("working")
    expect(main).to_contain_text("has sent Curio no heartbeat")
    assert lines.evaluate("lines => lines.scrollTop") == -200
    expect(page.locator(".sources [aria-current]")).to_have_text("cuzk")
    expect(main).not_to_contain_text("UTC")

    foreign = market.sim.add_foreign_instance("theirs")
    market.monitor()
    visit(f"/instances/{foreign}")
    page.get_by_label("Curio address").fill("10.0.0.5")
    page.get_by_label("Keep it pinned").check()
    Instance.objects.filter(vast_id=foreign).update(label="renamed")
    shows(main, "renamed")
    expect(page.get_by_label("Curio address")).to_have_value("10.0.0.5")
    expect(page.get_by_label("Keep it pinned")).to_be_checked()


def test_a_receipt_is_green_only_for_what_was_done(market, page, visit):
    market.sim.fail_next("create", "gpu_conflict")
    rent(page, visit, 3)
    expect(page.locator(".feed .tag")).to_have_text("failed")
    visit("/machines/3")
    expect(page.locator(".feed")).to_contain_text("Not rented")
    expect(page.locator(".feed")).not_to_contain_text("Rented")

    market.policy(mode="approve")
    market.sim.advance(hours=1)
    market.cycle()
    market.sim.fail_next("create", "done_then_timeout")
    visit("/")
    page.get_by_role("button", name="Approve launch").click()
    expect(page.locator("#said.warning")).to_contain_text("Vast.ai has not confirmed")

    market.monitor()
    market.sim.fail_next("destroy", "server_error", math.inf)
    visit(f"/instances/{Instance.objects.present().get().vast_id}")
    page.get_by_role("button", name="Destroy").click()
    expect(page.get_by_text("This cannot be undone")).to_be_visible()
    page.get_by_role("button", name="Destroy").click()
    expect(page.locator("[role=status].warning")).to_contain_text("still bills")


def test_a_first_boot_is_calm_until_it_is_overdue(make_herd, page, visit):
    herd = make_herd(demand=40, machines=[Box(1, boot_hours=9)], policy={"target_rate": 40, "time_zone": "Asia/Tokyo"})
    herd.sim.advance(hours=1)
    herd.cycle()
    answer = page.locator(".answers > div", has_text="Is it working?")

    def after(minutes):
        herd.sim.advance(minutes=minutes)
        herd.monitor()
        visit("/")
        assert herd.state.demand.state == "stalled"

    after(16)
    expect(answer.locator(".answer.info")).to_have_text("Starting")
    due = Instance.objects.get().created_at.astimezone(herd.state.policy.zone) + timedelta(minutes=95)
    expect(answer).to_contain_text(f"The first proof is due at about {due:%H:%M} JST")
    assert page.locator("main :is(.stalled, .critical):visible").all_inner_texts() == []
    expect(page.get_by_role("heading", name="History")).to_contain_text("Tokyo")
    expect(page.locator("main")).not_to_contain_text("UTC")
    page.set_viewport_size({"width": 390, "height": 844})
    for name in ("Dashboard", "Costs", "Schedule", "Admin"):
        expect(page.get_by_label("Main").get_by_role("link", name=name)).to_be_in_viewport(ratio=1)

    after(114)
    expect(answer.locator(".answer.warning")).to_have_text("Overdue")
    herd.policy(mode="observe")
    after(55)
    expect(answer.locator(".answer.critical")).to_have_text("Stalled")
    assert herd.alerts["stalled"].severity == "critical"


def test_one_failed_boot_among_sound_ones_raises_no_stall(make_herd):
    herd = make_herd(demand=100, machines=[Box(1), Box(2)], policy={"target_rate": 100})
    herd.sim.fail_image_pull()
    herd.sim.advance(hours=1)
    herd.cycle()
    herd.policy(mode="observe")
    herd.sim.advance(minutes=30)
    herd.monitor()
    assert (len(assess(herd.state).faults), herd.state.demand.state) == (1, "stalled")
    assert "stalled" not in herd.alerts


def test_offers_that_the_plan_would_not_take_come_last_with_its_reason(make_herd, page, visit, admin_client):
    boxes = [Box(1, price=0.3, contract_hours=3), Box(2, price=0.35), Box(3, price=0.5), Box(4, price=1.1)]
    herd = make_herd(demand=0, machines=boxes, policy={"max_dph": 1})
    deploy(admin_client, choices(admin_client)[2])
    herd.sim.vast_stops(Instance.objects.get().vast_id)  # Its GPU goes back on the market.
    herd.sim.advance(minutes=5)
    herd.monitor()
    for sort in ("price", "rate", "plan"):
        assert re.search(r"machine (\d+)</a>", admin_client.get("/offers", {"sort": sort}).text)[1] == "3"
    visit("/offers")
    expect(page.locator(".offers tbody tr").first).to_contain_text("machine 3")
    for machine, reason in ((1, "its contract ends too soon"), (2, "already rent"), (4, "passes max_dph")):
        expect(page.locator(".offers tbody tr", has_text=f"machine {machine}").first).to_contain_text(reason)

    herd.policy(max_instances=1)
    page.reload()
    expect(page.get_by_text("pass max_instances")).to_have_count(1)
    expect(page.locator(".offers tbody tr").last).to_contain_text("The plan would not take it")


def test_the_box_says_beforehand_why_no_answer_will_come(page, visit, settings):
    visit("/activity/conversation")
    beside = page.locator("#no-answer")
    for name in ("VAST_API_KEY", "CURIO_DB_URL", "PROOFHERD_MODEL"):
        expect(beside).to_contain_text(name)
    page.get_by_label("Message to the agent").press_sequentially("Anyone there?\n")
    expect(page.locator(".by-operator .tag")).to_have_text("cannot be answered now")

    settings.VAST_API_KEY, settings.CURIO_DSN, settings.MODEL = "key", "postgresql://127.0.0.1:1/curio", "openai/any"
    page.reload()
    expect(beside).to_contain_text("proofherd serve")
    Status.set(cycled_at=clock.now())
    page.reload()
    expect(page.locator(".by-operator .tag")).to_have_text("waiting for an answer")
    expect(beside).to_have_count(0)
