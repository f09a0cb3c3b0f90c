from tests.support.api import client_of


def test_alerts_are_paged_and_can_be_narrowed_to_the_open(wanting):
    wanting.policy(image="")
    wanting.cycle()
    viewer = client_of("viewer")
    assert [alert["key"] for alert in viewer.get("/api/agent/alerts?open=true").json()["items"]] == ["obstacle"]
    assert viewer.get("/api/agent/alerts?open=false").json() == {"items": [], "count": 0}
    assert viewer.get(f"/api/agent/alerts?offset={10**30}").status_code == 422
