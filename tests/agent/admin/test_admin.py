import pytest

from agent.models import Cycle


@pytest.mark.parametrize("name", ["cycle", "memory"])
def test_the_admin_shows_the_agents_rows_and_edits_none(wanting, admin_client, name):
    wanting.cycle()
    Cycle.objects.create(pk=1, started_at=wanting.clock.now())
    assert admin_client.get(f"/admin/agent/{name}/").status_code == 200
    assert admin_client.get(f"/admin/agent/{name}/1/change/").status_code == 200
    assert admin_client.post(f"/admin/agent/{name}/1/change/").status_code == 403
