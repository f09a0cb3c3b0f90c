"""What an operator and the model are shown of the dedicated layout. The tests write the rows that `nodes` would."""

from dataclasses import replace
from datetime import timedelta

import pytest

from agent import summary
from fleet.models import Halt, Instance, Node, NodeHost, Status, Summary
from fleet.operator import logs
from fleet.readouts import diagnosis
from fleet.rules.gate import Actor
from fleet.rules.plan.planner import plan
from sim.account import Account
from tests.fleet.api.conftest import Rented
from tests.fleet.management.test_commands import run
from tests.fleet.views.conftest import MARKUP
from tests.support.model import call
from tests.support.pages import login, queries

TROUBLE = f"our SSH key is not attached: {MARKUP}"


def wait(herd, minutes):
    herd.sim.advance(minutes=minutes)
    NodeHost.objects.update(seen_at=herd.clock.now())
    herd.monitor()


@pytest.fixture
def booting(make_herd):
    """Two rentals that Vast.ai has just started, whose links are not up yet."""
    herd = make_herd(policy={"layout": "dedicated", "min_instances": 2, "target_rate": 0}, nodes=False)
    NodeHost.objects.create(name="sealer-1", started_at=herd.clock.now(), seen_at=herd.clock.now(), capacity=5)
    herd.cycle()
    wait(herd, 15)
    herd.row = Instance.objects.order_by("id").first()
    assert herd.row.held_since
    return herd


@pytest.fixture
def held(booting):
    Node.objects.filter(instance=booting.row).update(trouble=TROUBLE)
    Node.objects.exclude(instance=booting.row).update(link="up")
    wait(booting, 6)
    return booting


def test_an_ordinary_boot_is_not_called_held_unless_its_host_has_died(booting, admin_client):
    page = admin_client.get("/").text
    assert ("held" in page, "left" in page, "dedicated · sealer-1 · link down" in page) == (False, True, True)
    Node.objects.update(link="up")
    NodeHost.objects.update(seen_at=None)
    page = admin_client.get("/").text
    assert page.count("<code>proofherd nodes</code> is not alive on sealer-1") == 2
    assert ("link up" in page, "left</span>" in page, "2 held" in page) == (False, False, True)
    assert {each["link"] for each in admin_client.get("/api/instances").json()["items"]} == {"down"}


def test_a_hold_is_shown_with_its_cause_and_the_time_at_which_the_rules_stop_it(held, admin_client):
    path, stop_at = f"/instances/{held.row.vast_id}", held.row.held_since + timedelta(hours=3)
    for page in (admin_client.get("/").text, admin_client.get(path).text):
        assert f"stopped by {stop_at:%d %b %H:%M} UTC" in page
        assert ("key is not attached: &lt;img" in page, MARKUP in page, "sealer-1" in page) == (True, False, True)
    free, shown = admin_client.get("/api/instances").json()["items"]
    assert (free["held"], free["link"], free["layout"], free["node_host"]) == (None, "up", "dedicated", "sealer-1")
    assert shown["held"]["why"] == TROUBLE
    assert shown["held"] == admin_client.get(f"/api{path}").json()["held"]
    metrics = admin_client.get("/metrics").text
    for line in ('host_room{host="sealer-1"} 3.0', 'links_up{host="sealer-1"} 1.0', "held_instances 1.0"):
        assert f"proofherd_{line}" in metrics

    def planned(now):
        state = held.state
        step = plan(replace(state, now=now)).step_for(state.instances[0])
        return step and step.kind

    assert (planned(stop_at - timedelta(minutes=1)), planned(stop_at)) == (None, "stop")
    pinned = admin_client.put(f"/api{path}/pin", {"pinned": True}, "application/json").json()["held"]
    assert (pinned["stop_at"], "its pin keeps it" in pinned["outlook"]) == (None, True)


def test_the_admin_and_the_go_managers_routes_answer(held, admin_client):
    worker = Rented(held.row)
    assert worker.post("/register", {"label": worker.label}).json()["uuid"] == held.row.uuid
    assert worker.post("/heartbeat", {"cuzk": {}}).json()["curio"] == "hold"
    assert worker.get("/supervisor").content.startswith(b"PK")
    worker.push("forged", source="ssh")
    assert admin_client.get(f"/api/instance-logs/{worker.uuid}").json()[-1]["src"] == "rental-ssh"
    sources = admin_client.get(f"/instances/{worker.id}").context["sources"]
    assert sources == ["curio", "curio-cli", "rental-ssh", "ssh"]
    assert [row["state"] for row in admin_client.get("/status").json()] == ["registered"]
    assert admin_client.get("/api/dashboard").json()["summary"]["total"] == 2
    for path in ("/api/host-perf", f"/api/cuzk-status/{worker.uuid}", "/admin/fleet/node/"):
        assert admin_client.get(path).status_code == 200, path
    assert "dedicated" in admin_client.get(f"/admin/fleet/instance/{held.row.pk}/change/").text
    assert '<option value="dedicated" selected>' in admin_client.get("/admin/fleet/policyversion/add/").text
    assert queries(admin_client, "/api/instances") == queries(admin_client, "/api/instances?limit=1")
    assert admin_client.post("/api/kill", {"uuid": worker.uuid}, "application/json").json()["ok"]


def test_the_model_is_told_of_a_hold(held, model):
    model.script(call("get_perf", machine_id=held.row.machine_id))
    held.cycle()
    text = Summary.objects.first().text
    assert "Held, with no machine at fault: 1 instance; the rules stop the first by" in text
    assert (text.count("booting, held,"), len(text.splitlines()) <= summary.MOST_LINES) == (1, True)
    assert "It is held, since our SSH key is not attached" in model.requests[-1]["messages"][-1]["content"]


def test_a_talkative_node_does_not_crowd_its_rental_out_of_the_evidence(held):
    logs.append(held.row, "cuzk", "CUDA error: out of memory", held.clock.now())
    logs.append(held.row, "curio", "polling for tasks\n" * 500, held.clock.now())
    evidence = diagnosis.diagnose(held.outside, held.row.vast_id, Actor.OPERATOR).evidence
    for line in ("cuzk: CUDA error", "curio: polling", "our SSH key is not attached"):
        assert f"\n| {line}" in evidence


def test_hosts_and_missing_ports_are_shown_only_in_this_layout(make_herd, admin_client, monkeypatch):
    herd, row = make_herd(policy={"target_rate": 40}), Account.offer_row
    monkeypatch.setattr(Account, "offer_row", lambda *given, **more: row(*given, **more) | {"direct_port_count": 0})

    def shown():
        texts = (admin_client.get("/offers").text, run("quote"))
        return ['id="hosts"' in admin_client.get("/").text, *("no direct port" in text.lower() for text in texts)]

    assert shown() == [False] * 3
    herd.policy(layout="dedicated")
    assert shown() == [True] * 3


@pytest.mark.parametrize("path", ["/resume", "/api/resume"])
def test_an_operator_lets_own_sectors_in_again(herd, admin_client, path):
    def offered(client):
        return 'id="let-sectors-in"' in client.get("/").text

    status = Status.get()
    status.cluster = replace(status.cluster, cut_off=("colocated",))
    status.save()
    assert (offered(admin_client), offered(login("viewer"))) == (True, False)
    assert admin_client.get("/api/status").json()["sectors_shut_out"]
    halt = Halt.objects.create(created_at=herd.clock.now(), author="ann")
    assert admin_client.post("/resume", {"sectors": "on"}).status_code == 409
    halt.delete()
    assert "may take own sectors again" in admin_client.post(path, {}, "application/json").text
    assert not offered(admin_client)
