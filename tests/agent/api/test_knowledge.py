from agent.knowledge import proposals, store
from tests.support.pages import queries


def test_a_page_of_proposals_takes_as_many_queries_as_one_does(herd, admin_client):
    now = herd.clock.now()
    directive = store.add("Shun the first five.", author="ada", by_operator=True, now=now)
    for machine_id in range(1, 6):
        proposals.propose(directive.pk, "stance", "blocked", now, machine_id=machine_id)
    assert queries(admin_client, "/api/agent/proposals") == queries(admin_client, "/api/agent/proposals?limit=1")
    proposals.propose(directive.pk, "max_dph", "2", now)
    herd.policy(max_dph=7)
    changes = [row["change"] for row in admin_client.get("/api/agent/proposals").json()["items"]]
    assert "Change max_dph from “7” to “2” until its directive is retired." in changes
