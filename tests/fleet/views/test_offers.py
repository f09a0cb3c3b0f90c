from datetime import timedelta

from fleet.leases import lease
from fleet.models import Action, Instance, Machine
from tests.fleet.views.conftest import block, choices, deploy


def test_offers_come_cheapest_first_and_an_empty_search_says_why(market, admin_client):
    def search(query):
        return admin_client.get("/offers", {"q": query}).text

    assert list(choices(admin_client)) == [2, 3, 1]
    assert "hx-get" not in search("")
    assert "looks like the wrong unit" in search("gpu_ram>=12500")
    assert "Unknown operator" in search("dph<<1")
    assert "Loosen or remove one" in search("dph<0.01")
    block(market, 2)
    assert "Every match is on a blocked machine" in search("machine_id=2")
    assert "would not take it: machine 2 is blocked" in admin_client.get("/offers?blocked=on").text
    market.outside.vast.budget.block(market.clock.now() + timedelta(hours=1), market.clock.now())
    assert "quota is short" in search("dph<0.02")


def test_a_deploy_asks_first_reports_each_verdict_and_rents_once(market, admin_client):
    market.policy(max_instances=1)
    offer = choices(admin_client)
    question = admin_client.post("/offers/deploy", {"offer": [offer[1], offer[2]]}).text
    assert "Rent for $0.90 an hour" in question
    assert "2 instances pass max_instances (1)" in question
    assert not Action.objects.exists()
    answer = deploy(admin_client, offer[1], offer[2], pinned="on")
    assert (">done<" in answer, "Rule 1:" in answer, "Override" in answer) == (True, True, False)
    market.policy(max_instances=5)
    assert ">done<" in deploy(admin_client, offer[1])
    with lease("console"):
        assert "still being carried out" in deploy(admin_client, offer[2])
    assert list(Action.objects.values_list("outcome", "author")) == [("refused", "admin"), ("done", "admin")]
    assert (len(market.sim.rented), Instance.objects.get().pinned) == (1, True)


def test_a_price_above_the_one_confirmed_or_a_bad_choice_rents_nothing(market, admin_client):
    offer = choices(admin_client)[1]
    assert "price has risen" in deploy(admin_client, offer.rsplit(":", 1)[0] + ":0.3000")
    assert "not on the market" in deploy(admin_client, "999999:1:0.5000")
    assert "does not name an offer" in deploy(admin_client, "1:2:nan")
    assert "Tick from 1 to 10" in deploy(admin_client)
    assert not market.sim.rented


def test_a_reason_past_the_limit_does_nothing_and_is_given_back(market, admin_client):
    offer, reason = choices(admin_client), "x" * 1001
    deploy(admin_client, offer[1])
    for path in ("/offers/block", "/offers/deploy", f"/instances/{Instance.objects.get().vast_id}/destroy"):
        page = admin_client.post(path, {"offer": offer[2], "seen": 0, "reason": reason}).text
        assert ("1,001 characters; the limit is 1,000" in page, f'value="{reason}"' in page) == (True, True), path
    assert (Action.objects.count(), Machine.objects.filter(stance="blocked").count()) == (1, 0)
    admin_client.post("/offers/block", {"offer": offer[2], "reason": reason[1:]})
    assert Machine.objects.get(id=2).stance_reason == reason[1:]
