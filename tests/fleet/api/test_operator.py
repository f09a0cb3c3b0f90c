import logging
import re
from datetime import timedelta

import pytest
from django.db import transaction

from fleet.machines import stances
from fleet.models import Instance, LogLine, Machine, Record, Token
from fleet.operator import logs
from fleet.rules import shopping
from fleet.rules.record import Config
from fleet.rules.state import Stance
from sim.simulator import Call, Fail
from sim.simulator import Machine as Box
from tests.fleet.api.conftest import Caller


def test_no_operator_route_opens_to_a_worker_or_a_stranger_and_a_viewer_only_reads(pair):
    worker, other = pair
    worker.herd.policy(legacy_networks="127.0.0.0/8")
    viewer = Caller(Token(name="eve", role="viewer").mint())
    routes = [
        (method.upper(), re.sub(r"{.*?}", str(other.id), path.replace("{uuid}", other.uuid)))
        for path, methods in viewer.get("/api/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if operation.get("tags") != ["worker"]
    ]
    assert {("POST", "/api/kill"), ("GET", "/status"), ("GET", "/api/agent/perf")} < set(routes)
    for method, path in routes:
        assert worker.send(method, path).status_code == Caller().send(method, path).status_code == 401, path
        assert method == "GET" or viewer.send(method, path).status_code == 403, path


def test_status_dashboard_and_series_show_what_workers_reported(pair, operator):
    worker, other = pair
    for each, rate in ((worker, 60), (other, 5)):
        each.post("/register", {"label": each.label})
        each.report("/bench-done", rate=rate)
    worker.report("/running")
    assert operator.get(f"/api/cuzk-status/{worker.uuid}").status_code == 404
    for ms in (10, 20, 30):
        worker.herd.sim.advance(minutes=2)
        worker.post("/heartbeat", {"round_trip_ms": ms, "cuzk": {"uptime_secs": ms}})
    killed, running = operator.get("/status").json()
    assert (killed["state"], killed["kill_reason"]) == ("killed", "bench_rate 5.0 below min_rate 30.0")
    assert (running["state"], running["label"], "killed_at" in running) == ("running", worker.label, False)
    board = operator.get("/api/dashboard").json()
    assert board["instances"][1]["price_per_proof"] == pytest.approx(0.48 / 60)
    assert [board["summary"][name] for name in ("total", "running", "killed", "total_dph")] == [2, 1, 1, 0.96]
    assert operator.get(f"/api/cuzk-status/{worker.uuid}").json()["uptime_secs"] == 30

    worker.row.record.samples.create(kind="benchmark", value=50, at=worker.herd.clock.now())
    best, worst = operator.get("/api/host-perf", {"points": 2}).json()
    assert (best["bench_rate"], best["measured_at"], worst["bench_rate"]) == (60, best["benchmarks"][-1]["at"], 5)
    assert [point["value"] for point in best["benchmarks"] + best["round_trips"]] == [60, 50, 20, 30]


def test_instance_logs_give_the_tail_of_one_source(worker, operator):
    worker.push("a\nb\nc")
    worker.push("d", source="cuzk")
    lines = operator.get(f"/api/instance-logs/{worker.uuid}", {"tail": 2, "source": "curio"}).json()
    at = worker.herd.clock.now().timestamp() * 1000
    assert lines == [{"src": "curio", "text": text, "ts": at} for text in "bc"]


def test_the_managers_log_is_stored_scrubbed_and_bounded_even_through_a_rollback(
    transactional_db, operator, monkeypatch
):
    monkeypatch.setattr(logs, "MANAGER_LINES", 2)
    log = logging.getLogger("fleet.example")
    log.info("first")
    with transaction.atomic():
        log.warning("second")
        transaction.set_rollback(True)
    log.info("third %s", operator.token)
    assert LogLine.objects.count() == 2
    texts = [line["text"] for line in operator.get("/api/manager-logs").json()]
    assert texts == ["WARNING fleet.example: second", "INFO fleet.example: third [hidden]"]


def test_a_bad_host_is_a_blocked_stance(herd, operator):
    assert operator.post("/bad-host", {"machine_id": " 7", "reason": "hot"}).json() == {"ok": True}
    until = herd.clock.now() + timedelta(hours=1)
    operator.send("PUT", "/api/machines/8/stance", {"stance": "Blocked", "expires_at": f"{until:%Y-%m-%d %H:%M}"})
    operator.send("PUT", "/api/machines/9/stance", {"stance": "prefer", "reason": "fast"})
    listed = {(row["machine_id"], row["reason"], row["author"]) for row in operator.get("/bad-host").json()}
    assert listed == {("7", "hot", "ada"), ("8", "", "ada")}
    herd.sim.advance(hours=2)
    for machine in (7, 9):
        assert operator.send("DELETE", f"/bad-host/{machine}").json() == {"ok": True}
    assert (operator.get("/bad-host").json(), herd.state.stance(9)) == ([], "prefer")
    for bad in ("box", "", True, 2**70):
        assert operator.post("/bad-host", {"machine_id": bad}).status_code == 400
    for bad in ({"stance": "love"}, {"stance": "avoid", "expires_at": "2001-01-01"}):
        assert operator.send("PUT", "/api/machines/9/stance", bad).status_code == 422

    with pytest.raises(stances.OperatorsStance):
        stances.set_stance(9, Stance.AVOID, "", herd.clock.now(), author="agent", by_operator=False)
    stances.set_stance(8, Stance.AVOID, "", herd.clock.now(), author="agent", by_operator=False)
    assert Machine.objects.values_list("stance", "stance_by_operator").get(id=8) == ("avoid", False)


def test_offers_carry_what_we_know_and_include_proven_machines_past_the_cap(make_herd, operator):
    herd = make_herd(machines=[*(Box(id, price=0.4) for id in range(1, 70)), Box(70, price=0.41)])
    record = Record.of(Config(70, "RTX 4090", 1))
    record.proofs, record.belief = 900, record.belief.plus(herd.clock.now(), proofs=900, busy_hours=10)
    record.save()
    record.samples.create(kind="benchmark", value=88, at=herd.clock.now())
    cheap = operator.get("/api/offers").json()["offers"][-1]["machine_id"]
    operator.post("/bad-host", {"machine_id": cheap, "reason": "hot"})
    reply = operator.get("/api/offers").json()
    best, second, *_, last = reply["offers"]
    assert (best["machine_id"], best["record"]["proofs"], best["known_perf"]["bench_rate"]) == (70, 900, 88)
    assert best["expected_cost_per_proof"] < second["expected_cost_per_proof"]
    assert (last["machine_id"], last["is_bad_host"], last["bad_reason"], reply["filtered"]) == (cheap, True, "hot", 1)
    assert operator.get("/api/offers", {"filter": "dph<0.1"}).json()["total"] == 0
    assert operator.get("/api/offers", {"filter": "cpu_ram>240000"}).json()["warnings"]
    assert operator.get("/api/offers", {"filter": "dph<<"}).status_code == 400


def test_browsing_leaves_the_plan_its_quota(herd, operator):
    for _ in range(3):
        operator.get("/api/offers")
    assert herd.outside.vast.budget.usage(herd.clock.now()).rows == shopping.ROWS
    herd.outside.vast.budget.adjust(500, herd.clock.now())
    for cents in range(50, 60):
        reply = operator.get("/api/offers", {"filter": f"dph<0.{cents}"}).json()
    assert (reply["total"], "quota is short" in reply["warnings"][0]) == (24, True)
    assert herd.outside.vast.budget.usage(herd.clock.now()).ready_at(shopping.ROWS) <= herd.clock.now()


def test_deploy_says_what_the_plan_will_do_and_a_pin_keeps_the_rental(make_herd, operator):
    herd = make_herd(demand=0)
    loose = operator.post("/api/deploy", {"offer_id": herd.sim.offer_id(1), "min_rate": 1}).json()
    assert (loose["plan"]["kind"], "will destroy it" in loose["message"]) == ("destroy", True)
    body = {"offer_id": herd.sim.offer_id(2), "pinned": True, "min_rate": 44, "disk": 300}
    assert operator.post("/api/deploy", body | {"disk": 7}).status_code == 400
    kept = operator.post("/api/deploy", body).json()
    assert (kept["plan"], kept["pinned"]) == (None, True)
    rows = [herd.instance(reply["instance_id"]) for reply in (loose, kept)]
    assert [row.min_rate for row in rows] == [30, 44]
    assert (rows[1].disk_dph, rows[1].mismatch) == (pytest.approx(rows[0].disk_dph * 300 / 250), "")
    herd.run(minutes=10)
    assert list(herd.sim.rented) == [kept["instance_id"]]


def test_deploy_passes_the_gate(make_herd, operator):
    herd = make_herd(demand=0, policy={"max_instances": 1, "mode": "observe"})
    first, second = ({"offer_id": herd.sim.offer_id(machine)} for machine in (1, 2))
    operator.post("/bad-host", {"machine_id": "1"})
    refused = operator.post("/api/deploy", first)
    assert (refused.status_code, refused.json()["action"]["rule"], herd.sim.rented) == (409, 10, {})
    assert operator.post("/api/deploy", {**first, "override": True}).json()["instance_id"] in herd.sim.rented
    refused = operator.post("/api/deploy", {**second, "override": True})
    assert (refused.status_code, "max_instances" in refused.json()["error"]) == (409, True)
    assert [operator.post("/api/deploy", body).status_code for body in ({}, {"offer_id": 5})] == [400, 409]


def test_kill_says_what_really_happened(pair, operator):
    worker, other = pair
    sim = worker.herd.sim
    foreign = sim.add_foreign_instance()
    Instance.objects.filter(uuid=worker.uuid).update(pinned=True)
    bodies = (
        {},
        {"uuid": worker.uuid, "vast_id": other.id},
        {"uuid": "x"},
        {"vast_id": foreign},
        {"uuid": worker.uuid},
    )
    assert [operator.post("/api/kill", body).status_code for body in bodies] == [400, 400, 404, 409, 409]
    assert operator.post("/api/kill", {"uuid": worker.uuid, "override": True}).json()["action"]["outcome"] == "done"
    assert operator.post("/api/kill", {"vast_id": worker.id}).json()["message"] == "It is already gone."
    sim.fail_next(Call.DESTROY, Fail.SERVER_ERROR, times=20)
    assert "still bills" in operator.post("/api/kill", {"vast_id": other.id}).json()["message"]
    assert list(sim.rented) == [other.id]


def test_killing_a_live_worker_drains_it_first(make_herd, operator):
    herd = make_herd(policy={"target_rate": 100}).boot()
    reply = operator.post("/api/kill", {"vast_id": min(herd.sim.rented)}).json()
    assert (reply["action"]["outcome"], "not gone yet (draining)" in reply["message"]) == ("draining", True)
