from fleet.models import Action, Instance, Offer, Record
from fleet.operator import logs, notes
from tests.fleet.views.conftest import MARKUP, choices, deploy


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
    Instance.objects.update(
        cuzk={"pipelines": [job]}, gpu_name=MARKUP, report={"problem": MARKUP}, shown={"message": MARKUP}
    )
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
