import csv

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fleet.models import Action, Instance, LogLine, Machine, PolicyVersion, Record, Token, current_policy
from tests.fleet.api.conftest import Caller


def test_status_and_metrics_agree_with_the_fleet_and_call_nobody(pair, operator, settings):
    settings.CONNECT = "nothing.may.connect"
    bill = sum(worker.row.dph for worker in pair)
    status = operator.get("/api/status").json()
    assert (status["capacity"]["instances"], status["stale"], status["mode"]) == (2, False, "auto")
    assert status["spend"]["dph"] == pytest.approx(bill)
    families = text_string_to_metric_families(operator.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["proofherd_dollars_per_hour",] == pytest.approx(bill)
    assert (values["proofherd_instances", "booting"], values["proofherd_instances", "working"]) == (2, 0)
    pair[0].herd.run(minutes=15, every=15)
    assert operator.get("/api/trends").json()["dph"][-1]["value"] == pytest.approx(bill)
    pair[0].herd.sim.advance(minutes=6)
    assert operator.get("/api/status").json()["stale"]
    assert "instance" in operator.get("/api/agent/summary").json()["text"]


def test_a_policy_change_is_previewed_unsaved_then_made_whole_or_not_at_all(pair, operator):
    preview = operator.post("/api/policy/preview", {"min_instances": 0, "max_instances": 1}).json()
    assert (preview["before"]["steps"], preview["after"]["steps"][0]["cause"]) == ([], "limit")
    assert current_policy().max_instances == 20
    bad = operator.send("PATCH", "/api/policy", {"paused": True, "max_dhp": 1})
    assert (bad.status_code, current_policy().paused) == (422, False)
    assert "did you mean max_dph" in bad.json()["error"]
    changed = operator.send("PATCH", "/api/policy", {"paused": True}).json()
    assert (changed["paused"], changed["min_instances"], PolicyVersion.objects.first().author) == (True, 2, "ada")
    assert operator.get("/api/policy").json() == changed


def test_a_pinned_instance_is_destroyed_only_with_an_override(worker, operator):
    path = f"/api/instances/{worker.id}"
    assert operator.send("PUT", f"{path}/pin", {"pinned": True}).json()["pinned"]
    assert LogLine.objects.filter(text__contains="ada pinned").exists()
    refused = operator.post(f"{path}/destroy")
    assert (refused.status_code, refused.json()["action"]["rule"]) == (409, 10)
    assert operator.post(f"{path}/destroy", {"override": True}).json()["action"]["outcome"] == "done"
    assert (operator.get(path).json()["phase"], Action.objects.first().author) == ("gone", "ada")
    assert operator.get("/api/instances?present=true").json()["count"] == 1
    assert operator.post(f"{path}/destroy").json()["message"] == "It is already gone."


def test_days_of_credit_count_other_instances_on_the_account_too(make_herd, operator):
    herd = make_herd(demand=0)
    herd.sim.add_foreign_instance(dph=1)
    herd.sim.set_credit(48)
    herd.monitor()
    assert operator.get("/api/status").json()["spend"]["credit_days"] == pytest.approx(2, abs=0.01)


def test_an_instance_is_restarted_stopped_and_started(worker, operator):
    for kind in ("restart", "stop", "start"):
        worker.herd.sim.advance(minutes=5)
        worker.herd.monitor()
        action = operator.post(f"/api/instances/{worker.id}/{kind}", {"override": True}).json()["action"]
        assert (action["kind"], action["outcome"]) == (kind, "done")


def test_lists_are_paged_in_a_constant_number_of_queries(operator, django_assert_num_queries):
    for id in range(1, 31):
        Record.objects.create(machine=Machine.objects.create(id=id), gpu_name="A40", num_gpus=1, proofs=id)
    for limit in (2, 20):
        with django_assert_num_queries(5):
            page = operator.get(f"/api/machines?limit={limit}&offset=5").json()
        assert (page["count"], len(page["items"]), page["items"][0]["records"][0]["proofs"]) == (30, limit, 6)
    for path in ("machines?limit=1001", f"instances?offset={10**30}", f"machines/{2**63}", f"agent/actions/{2**63}"):
        assert operator.get(f"/api/{path}").status_code == 422


def test_a_token_is_shown_once_hidden_from_viewers_and_dead_once_revoked(operator):
    made = operator.post("/api/tokens", {"name": "grafana", "role": "viewer"}).json()
    viewer = Caller(made["token"])
    assert (viewer.get("/metrics").status_code, viewer.get("/api/tokens").status_code) == (200, 403)
    listed = operator.get("/api/tokens").text
    assert "grafana" in listed
    assert made["token"] not in listed
    assert Token.objects.get(name="grafana").hash not in listed
    assert operator.send("DELETE", f"/api/tokens/{made['id']}").json()["revoked_at"]
    assert viewer.get("/metrics").status_code == 401


def test_a_formula_in_an_exported_cell_stays_text(pair, operator):
    pair[0].herd.run(minutes=5)
    Instance.objects.update(label="\t=1+1")
    Record.objects.update(gpu_name='@SUM(1,"2")', errors=-1)
    Machine.objects.update(location="-2+3")
    ledger, records = (
        list(csv.DictReader(operator.get(path).text.splitlines()))
        for path in ("/api/ledger.csv?by=instance", "/api/records.csv")
    )
    assert [row["label"] for row in ledger] == ["'\t=1+1"] * 2
    assert sum(float(row["total"]) for row in ledger) == pytest.approx(sum(w.row.dollars for w in pair), abs=1e-5)
    assert {(row["gpu_name"], row["location"], row["errors"]) for row in records} == {('\'@SUM(1,"2")', "'-2+3", "-1")}
