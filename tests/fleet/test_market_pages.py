import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from fleet import logs, notes, stances
from fleet.leases import lease
from fleet.models import Action, Instance, Machine, Offer, Record
from fleet.rules.state import Stance
from sim.simulator import Machine as Box

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def market(make_herd):
    return make_herd(demand=40, machines=[Box(1, price=0.5), Box(2, price=0.4), Box(3)], policy={"target_rate": 40})


def choices(client):
    """By machine."""
    found = re.findall(r'name="offer" value="([^"]+)"', client.get("/offers?blocked=on").text)
    return {int(choice.split(":")[1]): choice for choice in found}


def deploy(client, *offers, **more):
    return client.post("/offers/deploy", {"offer": offers, "seen": 0, **more}, follow=True).text


def block(herd, machine_id, **more):
    stances.set_stance(machine_id, Stance.BLOCKED, MARKUP, herd.clock.now(), author="ann", by_operator=True, **more)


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
    assert "at most 1000" in deploy(admin_client, offer, reason="x" * 1001)
    assert not market.sim.rented


def test_an_instance_can_be_pinned_parked_started_restarted_and_destroyed(market, admin_client):
    deploy(admin_client, choices(admin_client)[1])
    market.monitor()
    row = Instance.objects.get()

    def post(name, **data):
        return admin_client.post(f"/instances/{row.vast_id}/{name}", data, follow=True).text

    assert "cannot be undone" in post("destroy")
    for kind in ("restart", "restart", "stop", "start"):
        post(kind, seen=0)
        market.sim.advance(minutes=2)
        market.monitor()
    post("pin", pinned="true")
    assert "Go ahead anyway?" in post("destroy", seen=0)
    assert market.sim.rented
    post("destroy", seen=0, override="on")
    assert not market.sim.rented
    assert [f"{action.kind} {action.outcome}" for action in Action.objects.order_by("id")] == [
        *("launch done", "restart done", "stop done", "start done", "destroy refused", "destroy done")
    ]


def test_a_foreign_rental_can_be_adopted_and_then_diagnosed(market, admin_client):
    path = f"/instances/{market.sim.add_foreign_instance(MARKUP, address='10.0.0.5:12300')}"
    market.monitor()
    page = admin_client.get(path).text
    assert ("Adopt this rental" in page, "Destroy" in page, MARKUP in page) == (True, False, False)
    assert "not a Curio address" in admin_client.post(f"{path}/adopt", {"curio_address": "no"}, follow=True).text
    assert "It is ours" in admin_client.post(f"{path}/adopt", {"curio_address": " 10.0.0.5:12300"}, follow=True).text
    assert "Diagnosis: " in admin_client.post(f"{path}/diagnose", follow=True).text


def test_a_strangers_status_of_any_shape_is_shown_as_text_and_a_viewer_gets_no_buttons(
    market, admin_client, client, django_user_model
):
    deploy(admin_client, choices(admin_client)[1])
    row, now = Instance.objects.get(), market.clock.now()
    path = f"/instances/{row.vast_id}"
    for odd in (None, 7, 10**400, True, MARKUP, [MARKUP, None, {"state": [], "partitions": 3}], {"used_bytes": "x"}):
        for status in (odd, dict.fromkeys(("memory", "counters", "pipelines", "gpu_workers"), odd)):
            Instance.objects.update(cuzk=status)
            assert admin_client.get(f"{path}/pipeline").status_code == 200
    job = {"proof_kind": MARKUP, "partitions": [{"state": "gpu"}, {"state": MARKUP}] * 500}
    Instance.objects.update(cuzk={"pipelines": [job]}, gpu_name=MARKUP, problem=MARKUP, message=MARKUP)
    Record.objects.update(gpu_name=MARKUP)
    for offer in Offer.objects.all():
        Offer.objects.filter(pk=offer.pk).update(row=offer.row | {"gpu_name": MARKUP})
    logs.append(row, "<b>", MARKUP, now)
    notes.add(3, MARKUP, author="ann", by_operator=True, now=now)
    client.force_login(django_user_model.objects.create_user("viewer"))
    assert client.get(path).text.count("part-gpu") == 16
    for each in (path, "/offers", "/machines", "/machines/1"):
        page = client.get(each).text
        assert ("&lt;img" in page, MARKUP in page, page.count('method="post"')) == (True, False, 1), each
        assert "Deploy" not in page
    for name in ("pin", "adopt", "stop", "destroy", "diagnose"):
        assert client.post(f"{path}/{name}", {"seen": 0}).status_code == 403


def test_a_machine_never_rented_has_a_page_and_can_be_given_a_stance_and_found(market, admin_client):
    def found(**query):
        return re.findall(r'href="/machines/(\d+)"', admin_client.get("/machines", query).text)

    assert "never rented" in admin_client.get("/machines/77").text
    refused = admin_client.post("/machines/77/stance", {"stance": "avoid", "reason": "Noisy fans", "days": "soon"})
    assert ("Enter a number" in refused.text, "Noisy fans" in refused.text, Machine.objects.count()) == (True, True, 0)
    admin_client.post("/machines/77/stance", {"stance": "avoid", "reason": "Noisy fans", "days": "2"})
    assert Machine.objects.get().stance_expires_at == market.clock.now() + timedelta(days=2)
    block(market, 5, expires_at=market.clock.now())
    assert (found(q=" FANS 7"), found(stance="avoid"), found(stance="blocked")) == (["77"], ["77"], [])
    assert "the limit is 200" in admin_client.get("/machines", {"q": "x" * 201}).text
    for path in ("/machines/0", f"/machines/{10**30}", f"/instances/{10**30}"):
        assert admin_client.get(path).status_code == 404


def test_the_delivered_rate_is_over_busy_time_and_queries_do_not_grow_with_rows(make_herd, admin_client):
    herd = make_herd(demand=25, machines=[Box(1, benchmark=60), Box(2, price=0.9)], policy={"target_rate": 25})
    herd.boot().run(hours=2, every=30)
    row, now = Instance.objects.get(), herd.clock.now()
    rates = admin_client.get("/machines/1").context["charts"][0]["lines"][0]["series"].points
    assert [rate for _, rate in rates if rate][-1] == pytest.approx(60, rel=0.1)

    def queries():
        with CaptureQueriesContext(connection) as made:
            for path in ("/offers", "/machines", "/machines/1", f"/instances/{row.vast_id}"):
                assert admin_client.get(path).status_code == 200
        return len(made)

    def grow(numbers):
        for n in numbers:
            for machine_id in (2, n):
                notes.add(machine_id, f"Note {n}", author="ann", by_operator=True, now=now)
            for machine_id in (1, 2, n):
                Record.objects.create(machine_id=machine_id, gpu_name=f"GPU {n}", num_gpus=1)
            Instance.objects.create(vast_id=n, machine_id=1, phase="gone", phase_since=now, created_at=now)
            Action.objects.create(created_at=now, updated_at=now, kind="stop", instance=row, machine_id=1)
            logs.append(row, f"source {n}", "A line", now)

    grow([100])
    queries()
    few = queries()
    grow(range(101, 110))
    assert queries() == few
