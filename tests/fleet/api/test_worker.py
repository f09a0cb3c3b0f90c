import json

import pytest

from fleet.models import Instance, LogLine, Sample
from fleet.operator import logs
from tests.fleet.api.conftest import Caller


def test_a_worker_goes_through_its_stages_and_repeats_change_nothing(pair):
    worker, other = pair
    for _ in range(2):
        registered = worker.post("/register", {"label": worker.label, "min_rate": 1}).json()
        assert registered == {"uuid": worker.uuid, "runner_id": 1}
        assert worker.report("/param-done").json() == {"ok": True}
        assert worker.report("/bench-done", rate=55).json() == {"ok": True, "passed": True}
        assert worker.report("/running").json() == {"ok": True}
    worker.report("/param-done")
    assert (worker.row.stage, Sample.objects.count()) == ("running", 1)
    assert worker.get("/runner-id", {"uuid": worker.uuid}).json() == {"runner_id": 1}
    assert other.get("/runner-id", {"uuid": other.uuid}).status_code == 404
    assert other.post("/register", {"label": other.row.label}).json()["runner_id"] == 2


def test_a_failed_benchmark_is_final_whatever_mark_the_worker_asks_for(worker):
    worker.post("/register", {"label": worker.label, "min_rate": 1})
    assert [worker.report("/bench-done", rate=rate).json()["passed"] for rate in (5, 90)] == [False, False]
    worker.post("/register", {"label": worker.label})
    assert worker.report("/running").status_code == 404
    assert worker.post("/heartbeat").json()["curio"] == "hold"


def test_bad_reports_are_refused_with_a_reason(worker):
    for rate in (-1, float("nan"), float("inf"), 1e9, 10**400, "fast", True, None):
        reply = worker.report("/bench-done", rate=rate)
        assert (reply.status_code, "rate" in reply.json()["error"]) == (400, True), rate
    assert worker.row.bench_rate is None
    for path in ("/register", "/param-done", "/bench-done", "/running"):
        for body in ("{", "", "[]", "{}", "[" * 60_000, b"\xff"):
            reply = worker.post(path, body)
            assert (reply.status_code, list(reply.json())) == (400, ["error"]), (path, body[:5])
    for body in ({"progress": 2}, {"round_trip_ms": float("nan")}, {"cuzk": []}):
        assert worker.post("/heartbeat", body).status_code == 400
    assert worker.post("/heartbeat", {"problem": "x" * 65_536}).status_code == 413
    assert worker.post("/running", {"uuid": "no\0such"}).status_code == 404
    assert worker.post("/api/log-push", "no header").status_code == 400
    assert worker.get("/register").json() == {"error": "Method Not Allowed"}


def test_a_token_speaks_for_its_own_instance_only(pair, operator):
    worker, other = pair
    replies = [
        worker.post("/register", {"label": other.label}),
        worker.post("/register", {"label": other.row.label}),
        worker.post("/register", {"label": "C.1"}),
        *(worker.report(path, uuid=other.uuid, rate=1) for path in ("/param-done", "/bench-done", "/running")),
        worker.get("/runner-id", {"uuid": other.uuid}),
        worker.push("forged", uuid=other.uuid),
    ]
    assert {reply.status_code for reply in replies} == {403}
    assert (other.row.stage, other.row.log.count()) == ("loading", 0)
    assert operator.post("/register", {"label": other.label}).status_code == 401


def test_an_unconfirmed_instance_registers_by_its_token(pair):
    worker, other = pair
    Instance.objects.filter(uuid=worker.uuid).update(vast_id=None, phase="unconfirmed")
    assert worker.post("/register", {"label": other.label}).status_code == 403
    assert worker.post("/register", {"label": worker.label}).json()["uuid"] == worker.uuid
    assert worker.row.vast_id is None


def test_old_images_are_heard_only_from_listed_networks_and_for_instances_that_never_used_a_token(pair):
    worker, other = pair
    old, label = Caller(address="::ffff:10.1.2.3"), {"label": worker.label}
    assert old.post("/register", label).status_code == 401
    worker.herd.policy(legacy_networks="10.0.0.0/8")
    assert Caller().post("/register", label, headers={"X-Forwarded-For": "10.1.2.3"}).status_code == 401
    assert Caller("wrong", "10.1.2.3").post("/register", label).status_code == 401
    assert old.post("/register", label).json()["uuid"] == worker.uuid
    assert old.post("/param-done", {"uuid": worker.uuid}).status_code == 200
    assert old.post("/heartbeat").status_code == 401

    Instance.objects.filter(uuid=other.uuid).update(ours=False)
    assert old.post("/register", {"label": other.label}).status_code == 404
    worker.post("/heartbeat")
    assert old.post("/register", label).status_code == 401
    assert old.post("/bench-done", {"uuid": worker.uuid, "rate": 1}).status_code == 401


def test_a_heartbeat_is_stored_without_what_a_database_cannot_hold(worker):
    deep = json.loads("[" * 400 + "]" * 400)
    cuzk = {"load": float("nan"), "na\0me": "a\0\ud800", "deep": deep, "env": worker.token, "jobs": 3, "up": True}
    reply = worker.post("/heartbeat", {"progress": 0.5, "cuzk": cuzk, "problem": f"bad\0 {worker.token}"})
    assert reply.json() == {"ok": True, "curio": "run", "restarts": 0, "reason": ""}
    row = worker.row
    assert json.dumps(row.cuzk.pop("deep")).count("[") == 11
    assert row.cuzk == {"load": None, "name": "a?", "env": "[hidden]", "jobs": 3, "up": True}
    assert (row.progress, row.problem) == (0.5, "bad [hidden]")


@pytest.mark.parametrize(
    ("size", "status", "lines"), [(256 * 1024, 204, [5, 2000]), (256 * 1024 + 1, 204, [5]), (1024**2 + 1, 413, [])]
)
def test_a_log_body_is_cut_at_a_whole_line_and_a_huge_one_is_refused(worker, size, status, lines):
    reply = worker.push("first\n".ljust(size, "x"))
    assert (reply.status_code, sorted(len(line.text) for line in worker.row.log.all())) == (status, lines)


def test_each_instance_keeps_its_latest_lines_until_a_week_after_its_end(pair):
    worker, other = pair
    other.push("mine")
    worker.push("\n".join(map(str, range(9000))))
    worker.push("\n".join(map(str, range(9000, 10_500))))
    kept = [line.text for line in worker.row.log.order_by("id")]
    assert (len(kept), kept[0], kept[-1], other.row.log.count()) == (10_000, "500", "10499", 1)
    Instance.objects.filter(uuid=worker.uuid).update(ended_at=worker.herd.clock.now() - 2 * logs.KEPT_AFTER_END)
    other.post("/register", {"label": other.label})
    assert [line.text for line in LogLine.objects.exclude(instance=None)] == ["mine"]


def test_logs_hold_no_secret(worker, operator, settings):
    settings.SECRETS = ["vast-key-1"]
    settings.WORKER_ENV = {"PAVAIL": "tunnel-key", "FULLNODE_API_INFO": "eyJhbG.jwt:/ip4/10.0.0.1", "DB": "harmony"}
    text = f"vast-\0key-1 tunnel-key eyJhbG.jwt {worker.token} {operator.token} harmony\n{'x' * 1995}vast-key-1"
    worker.push(text, source="tunnel-key")
    first, second = worker.row.log.order_by("id")
    assert (first.source, first.text, second.text[-6:]) == ("[hidden]", "[hidden] " * 5 + "harmony", "x[hidd")


def test_a_status_too_wide_to_check_is_dropped_and_the_largest_true_one_is_kept(worker, monkeypatch):
    cleaned = []
    monkeypatch.setattr("fleet.operator.logs.clean", lambda text, limit: cleaned.append(text) or text)
    for wide in ([""] * 15_000, [[]] * 15_000, [str(n) for n in range(5000)], dict.fromkeys(range(3000))):
        assert (worker.post("/heartbeat", {"cuzk": {"a": wide}}).status_code, worker.row.cuzk) == (200, None)
    assert len(cleaned) < 1000
    parts = [{"index": n, "state": "done", "synth_ms": 1, "gpu_ms": 2} for n in range(16)]
    true = {"pipelines": [{"job_id": f"{n:036}", "partitions": parts} for n in range(48)]}
    assert (worker.post("/heartbeat", {"cuzk": true}).status_code, worker.row.cuzk) == (200, true)
