import pytest
from django.test import Client

from agent.models import Cycle
from fleet.models import Token


def client_of(role):
    return Client(headers={"Authorization": f"Bearer {Token(name=role, role=role).mint()}"})


def test_perf_lists_machines_and_instances(wanting):
    wanting.boot()
    perf = client_of("viewer").get("/api/agent/perf").json()
    assert {instance["instance_id"] for instance in perf["instances"]} == set(wanting.sim.rented)
    assert [(machine["proofs"] > 0, machine["errors"]) for machine in perf["machines"]] == 3 * [(True, 0)]


def test_an_operator_approves_a_waiting_launch_once(wanting):
    wanting.policy(mode="approve")
    wanting.cycle()
    operator = client_of("operator")
    page = operator.get("/api/agent/actions?limit=2").json()
    assert (page["count"], len(page["items"])) == (3, 2)
    url = f"/api/agent/actions/{page['items'][0]['id']}/approve"
    assert client_of("viewer").post(url).status_code == 403
    action = operator.post(url).json()
    assert (action["outcome"], [action["instance_id"]]) == ("done", list(wanting.sim.rented))
    assert operator.post(url).status_code == 409
    assert operator.post(f"/api/agent/actions/{10**30}/approve").status_code == 422
    assert operator.get("/api/agent/actions").json()["items"][0]["instance_id"] == action["instance_id"]


def test_alerts_are_paged_and_can_be_narrowed_to_the_open(wanting):
    wanting.policy(image="")
    wanting.cycle()
    viewer = client_of("viewer")
    assert [alert["key"] for alert in viewer.get("/api/agent/alerts?open=true").json()["items"]] == ["obstacle"]
    assert viewer.get("/api/agent/alerts?open=false").json() == {"items": [], "count": 0}
    assert viewer.get(f"/api/agent/alerts?offset={10**30}").status_code == 422


@pytest.mark.parametrize("name", ["cycle", "memory"])
def test_the_admin_shows_the_agents_rows_and_edits_none(wanting, admin_client, name):
    wanting.cycle()
    Cycle.objects.create(pk=1, started_at=wanting.clock.now())
    assert admin_client.get(f"/admin/agent/{name}/").status_code == 200
    assert admin_client.get(f"/admin/agent/{name}/1/change/").status_code == 200
    assert admin_client.post(f"/admin/agent/{name}/1/change/").status_code == 403
