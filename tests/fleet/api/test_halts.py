from fleet.models import Action, Halt, Machine, Offer, Status, current_policy
from tests.support.orders import spend, three_workers


def test_a_halt_is_previewed_begun_with_no_body_watched_and_ended(make_herd, operator):
    herd = three_workers(make_herd)
    assert "stops 3 instances" in operator.post("/api/halt", {"preview": True}).json()["message"]
    assert [operator.post("/api/halt", body).status_code for body in ({"until": "soon"}, {"preveiw": 1})] == [422, 422]
    assert not Halt.objects.exists()
    begun = operator.post("/api/halt", "").json()
    assert (begun["halted"], begun["confirmed_at"], len(begun["billing"])) == (True, None, 3)
    assert "proofherd_halt_billing_instances 3.0" in operator.get("/metrics").text
    herd.run(minutes=10)
    found = operator.get("/api/status").json()["halt"]
    assert (bool(found["confirmed_at"]), found["gpu_dph"], found["disk_dph"] > 0) == (True, 0, True)
    assert operator.post("/api/resume", {"preview": True}).json()["halted"]
    ended = operator.post("/api/resume", "").json()
    assert (ended["halted"], "will start 3 instances" in ended["message"]) == (False, True)
    assert "proofherd_halted 0.0" in operator.get("/metrics").text


def test_a_halt_shows_approvals_as_withdrawn_and_a_rejection_states_its_time(make_herd, operator, admin_client):
    herd = make_herd(demand=150, policy={"target_rate": 150, "mode": "approve"})
    herd.sim.advance(hours=1)
    first, second, third = herd.cycle().actions
    assert "left alone until" in operator.post(f"/api/agent/actions/{first.pk}/reject").json()["result"]
    assert "left alone until" in admin_client.post(f"/actions/{second.pk}/reject").text
    operator.post("/api/halt")
    assert operator.get(f"/api/agent/actions/{third.pk}").json()["withdrawn"]
    assert operator.post(f"/api/agent/actions/{third.pk}/approve").status_code == 409
    for path in ("/", "/activity/actions", f"/activity/actions/{third.pk}", "/admin/fleet/action/"):
        assert ">withdrawn<" in admin_client.get(path).text, path


def test_a_preview_changes_nothing(make_herd, operator, monkeypatch):
    herd = three_workers(make_herd)
    row, actions, preview = herd.instance(herd.sim.live[0]), Action.objects.count(), {"preview": True}
    stop = operator.post(f"/api/instances/{row.vast_id}/stop", preview).json()
    assert ("The plan will rent" in stop["message"], list(stop["smaller"]["changes"])) == (True, ["target_rate"])
    assert "cannot be undone" in operator.post("/api/kill", {"vast_id": row.vast_id, **preview}).json()["message"]
    assert "would refuse" in operator.post(f"/api/instances/{row.vast_id}/start", preview).json()["message"]
    assert "not one of our" in operator.post("/api/kill", {"vast_id": 5, **preview}).json()["message"]
    offer = Offer.objects.filter(machine_id=24).last()
    assert "It costs $" in operator.post("/api/deploy", {"offer_id": offer.id, **preview}).json()["message"]
    block = operator.send("PUT", f"/api/machines/{row.machine_id}/stance", {"stance": "blocked", **preview}).json()
    assert f"We rent {row}" in block["message"]
    spend(herd, 49)
    budget = operator.post("/api/policy/preview", {"daily_budget": 24}).json()
    assert ("leaves none running" in budget["message"], list(budget["instead"]["changes"])) == (True, ["max_dph"])
    monkeypatch.setattr(herd.outside.vast, "account_id", lambda: 777)
    assert sorted(operator.post("/api/account/move", preview).json()["left_behind"]) == sorted(herd.sim.live)
    assert (Action.objects.count(), Machine.objects.filter(stance="blocked").count()) == (actions, 0)
    assert Status.get().account_id != 777
    assert operator.post("/api/account/move", "").json()["account_id"] == Status.get().account_id == 777


def test_one_who_parks_and_stays_smaller_gets_no_replacement(make_herd, operator):
    herd = three_workers(make_herd, min_instances=3)
    parked = herd.sim.live[0]
    said = operator.post(f"/api/instances/{parked}/stop", {"stay_smaller": True}).json()["message"]
    assert ("min_instances=2" in said, "start and rent nothing" in said) == (True, True)
    assert current_policy().target_rate < 150
    herd.run(minutes=60, every=10)
    assert (len(herd.sim.rented), len(herd.sim.live), herd.instance(parked).phase) == (3, 2, "stopped")
