"""What an operator confirms is rented at that price, under whatever id, by each of the four ways to confirm."""

import re
from dataclasses import replace

import pytest

from fleet.gate import Asker, Request, act, approvals
from fleet.machines import offers
from fleet.machines.chosen_offers import Choice, to_show
from fleet.models import Action, Instance
from fleet.rules import shopping
from fleet.rules.gate import Actor
from fleet.rules.policy import Policy
from fleet.rules.steps import Kind
from fleet.scrub import secrets_in
from sim.failures import error
from sim.listings import Listing
from sim.simulator import Call, Fail, Machine
from sim.vast_calls import Calls
from tests.fleet.views.conftest import choices, deploy

PAIR = Listing("RTX 4090", 2, 890, 24, 512, 128, 1.1, 0.2, 0)


@pytest.fixture
def herd(make_herd):
    herd = make_herd(demand=50, machines=[Machine(1, price=0.40)], policy={"mode": "approve", "target_rate": 50})
    herd.sim.advance(hours=1)
    return herd


@pytest.fixture(params=["approval", "admin", "console", "api"])
def confirm(request, herd, admin_client):
    """The operator has seen the offer at $0.40. This confirms it, and gives the reply's text."""
    [waiting], choice, post = herd.cycle().actions, choices(admin_client)[1], admin_client.post
    ticked = {"action": "approve", "_selected_action": waiting.pk, "seen": 0}
    body = {"offer_id": waiting.offer_id, "confirmed_dph": 0.40}
    return {
        "approval": lambda: post(f"/api/agent/actions/{waiting.pk}/approve").text,
        "admin": lambda: post("/admin/fleet/action/", ticked).text,
        "console": lambda: deploy(admin_client, choice),
        "api": lambda: post("/api/deploy", body, "application/json").text,
    }[request.param]


def prices(herd):
    return [contract.rental.machine.price for contract in herd.sim.rented.values()]


def test_it_is_rented_once_our_search_is_old(herd, confirm):
    herd.sim.advance(minutes=10)
    confirm()
    assert prices(herd) == [0.40]


def test_it_is_rented_once_under_a_new_id(herd, confirm):
    new = herd.sim.reissue_offer(1)
    confirm()
    confirm()
    assert [call.id for call in herd.sim.calls_to(Call.CREATE)] == [new]
    assert Action.objects.get(outcome="done").offer_id == new


@pytest.mark.parametrize(
    ("dph", "new_id", "rents"), [(0.42, False, True), (0.43, False, False), (0.41, True, False), (0.39, True, True)]
)
def test_a_price_that_has_risen_past_the_tolerance_rents_nothing(herd, confirm, dph, new_id, rents):
    herd.sim.set_price(1, dph)
    if new_id:
        herd.sim.reissue_offer(1)
    assert (f"risen from $0.4000 to ${dph:.4f}" in confirm()) != rents
    assert prices(herd) == [dph] * rents


def test_with_the_quota_spent_nothing_is_rented_until_the_price_can_be_read(herd, confirm):
    herd.sim.fail_next(Call.SEARCH, Fail.QUOTA)
    assert "quota is spent" in confirm()
    assert (prices(herd), Action.waiting(herd.clock.now()).count()) == ([], 1)


def test_our_own_ration_of_searches_does_not_stop_it(herd, confirm):
    budget, now = herd.outside.vast.budget, herd.clock.now()
    while budget.usage(now).ready_at(1) <= now:
        budget.adjust(50, now)
    confirm()
    assert prices(herd) == [0.40]


@pytest.mark.parametrize("change", [{"gpu": "RTX 3090"}, {"listing": PAIR}])
def test_other_gpus_on_the_same_machine_do_not_stand_in(herd, confirm, change):
    herd.sim.world.machines[1] = replace(herd.sim.world.machines[1], **change)
    herd.sim.reissue_offer(1)
    assert ("not on the market" in confirm(), prices(herd)) == (True, [])


def test_an_approval_asks_again_as_a_new_action(herd):
    [waiting] = herd.cycle().actions
    herd.sim.set_price(1, 0.50)
    closed = approvals.approve(herd.outside, waiting, "ada")
    again = Action.waiting(herd.clock.now()).get()
    assert (closed.outcome, f"Action {again.pk} asks again" in closed.result) == ("failed", True)
    assert "$0.5000" in again.reason
    assert (approvals.approve(herd.outside, again, "ada").outcome, prices(herd)) == ("done", [0.50])


def test_the_console_asks_again(herd, admin_client):
    choice = choices(admin_client)[1]
    herd.sim.set_price(1, 0.50)
    [again] = re.findall(r'name="offer" value="([^"]+)"', deploy(admin_client, choice))
    assert "Rent for $0.50 an hour" in admin_client.post("/offers/deploy", {"offer": again}).text
    deploy(admin_client, again)
    assert prices(herd) == [0.50]


def test_the_api_holds_a_caller_who_names_no_price_to_the_one_last_listed(herd, admin_client):
    admin_client.get("/api/offers")
    herd.sim.set_price(1, 0.50)
    new = herd.sim.reissue_offer(1)
    refused = admin_client.post("/api/deploy", {"offer_id": herd.sim.offer_id(1)}, "application/json")
    assert (refused.status_code, refused.json()["offer_id"], refused.json()["dph_total"]) == (409, new, 0.50)
    admin_client.post("/api/deploy", {"offer_id": new, "confirmed_dph": 0.50}, "application/json")
    assert prices(herd) == [0.50]


def test_of_two_slices_ticked_together_only_the_first_is_rented(make_herd, admin_client):
    herd = make_herd(machines=[Machine(1, price=1.2, listing=PAIR)])
    herd.sim.add_slice(1, [0])
    both = re.findall(r'name="offer" value="([^"]+)"', admin_client.get("/offers?sort=price").text)
    question = admin_client.post("/offers/deploy", {"offer": both}).text
    assert ("Deploy 1 offer?" in question, "may share its GPUs" in question) == (True, True)
    assert "may share its GPUs" in deploy(admin_client, *both)
    assert (len(herd.sim.calls_to(Call.CREATE)), Instance.objects.get().num_gpus) == (1, 1)


@pytest.mark.parametrize("was_verified", [True, False])
def test_an_unverified_machine_is_rented_only_if_it_was_chosen_as_one(make_herd, admin_client, was_verified):
    unverified = Machine(1, listing=replace(PAIR, verification="deverified"))
    herd = make_herd(machines=[Machine(1, listing=PAIR) if was_verified else unverified])
    [choice] = re.findall(r'name="offer" value="([^"]+)"', admin_client.get("/offers", {"q": "verified=any"}).text)
    herd.sim.world.machines[1] = unverified
    deploy(admin_client, choice)
    assert bool(herd.sim.rented) != was_verified


def test_new_ids_do_not_fill_the_log_in_observe(herd):
    herd.policy(mode="observe")
    for _ in range(2):
        new = herd.sim.reissue_offer(1)
        herd.run(minutes=25, every=25)
    assert list(Action.objects.values_list("count", "offer_id")) == [(2, new)]


@pytest.mark.parametrize("name", ["id", "ask_contract_id"])
def test_an_operator_finds_an_offer_by_its_id(herd, admin_client, name):
    wanted = herd.sim.offer_id(1)
    found = admin_client.get("/api/offers", {"filter": f"{name}={wanted}"}).json()["offers"]
    herd.policy(mode="auto", offer_filter=f"{name} in [{wanted}]")
    herd.cycle()
    assert ([offer["id"] for offer in found], prices(herd)) == ([wanted], [0.40])


@pytest.mark.parametrize("only_its_id", [True, False])
def test_a_machine_is_not_shunned_because_its_offer_has_a_new_id(herd, only_its_id):
    herd.policy(mode="auto")
    [offer] = offers.for_planning(herd.outside)
    if only_its_id:
        herd.sim.reissue_offer(1)
    else:
        herd.sim.fail_next(Call.CREATE, Fail.OFFER_GONE_410)
    failed = act(herd.outside, Request(Kind.LAUNCH, "Wanted.", offer=offer), Asker(Actor.MODEL))
    assert (failed.outcome, "It is now offer" in failed.result) == ("failed", only_its_id)
    herd.run(minutes=5)
    assert prices(herd) == [0.40] * only_its_id


def test_of_two_ids_that_one_round_of_searches_gives_a_slice_the_later_counts(herd):
    [offer] = offers.for_planning(herd.outside)
    first = [replace(offer, id=n, machine_id=n) for n in range(1, shopping.ROWS + 1)]
    pages = iter([first, [replace(first[0], id=999)]])
    found = shopping.gather(lambda search: next(pages, []), Policy(), [])
    assert [offer.id for offer in found if offer.machine_id == 1] == [999]


@pytest.mark.parametrize("status", [400, 500])
def test_a_failed_create_that_quotes_the_registrys_password_does_not_store_it(herd, settings, monkeypatch, status):
    settings.IMAGE_LOGIN = "-u puller -p open.sesame ghcr.io"
    settings.SECRETS = secrets_in({"PROOFHERD_IMAGE_LOGIN": settings.IMAGE_LOGIN})
    monkeypatch.setattr(Calls, "_offered", lambda *_: error(status, "invalid_args", "Bad argument open.sesame"))
    herd.policy(mode="auto")
    herd.cycle()
    assert "Bad argument [hidden]" in Action.objects.get().result


def test_an_old_id_alone_leads_to_the_new_one(herd):
    [offer] = offers.for_planning(herd.outside)
    new = herd.sim.reissue_offer(1)
    herd.sim.advance(minutes=10)
    assert to_show(herd.outside, Choice(offer.id)).id == new
