from tests.support.api import client_of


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
