from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection

from fleet.models import NodeHost, change_policy
from fleet.nodes.keeper import Keeper
from fleet.nodes.timing import Timing
from tests.support.command import running, wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def serving(home, *options):
    """On the tests' own database, and with no program on its PATH."""
    (home / "proofherd.sqlite3").symlink_to(connection.settings_dict["NAME"])
    with running("serve", *options, home=home, log=home / "log", VAST_API_KEY="planted-vast-key", PATH=str(home)):
        yield wait_for(NodeHost.objects.exclude(seen_at=None).first, (home / "log").read_text)
    assert NodeHost.objects.get().seen_at is None
    assert "Traceback" not in (home / "log").read_text()


@pytest.mark.parametrize("parts", ["web,nodes", "nodes"])
def test_serve_keeps_the_nodes_and_says_what_its_host_lacks(tmp_path, parts):
    change_policy({"layout": "dedicated"}, "test")
    with serving(tmp_path, "--port", "0", "--only", parts) as host:
        assert host.problem == "it has no curio or ssh or ssh-keygen on its PATH"


def test_it_keeps_none_while_the_layout_is_not_used_or_they_are_kept_elsewhere(tmp_path, settings, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    settings.HOME, now = tmp_path, datetime.now(UTC)
    keeper = Keeper(None, yields=True, timing=Timing(beat=0))
    keeper.tick()
    assert not NodeHost.objects.exists()

    change_policy({"layout": "dedicated"}, "test")
    NodeHost.objects.create(name="elsewhere", started_at=now, seen_at=now)
    keeper.tick()
    assert NodeHost.objects.count() == 1

    NodeHost.objects.update(seen_at=now - timedelta(hours=1))
    keeper.tick()
    assert NodeHost.objects.count() == 2

    NodeHost.objects.update(seen_at=now)  # The other is back.
    keeper.tick()
    assert NodeHost.objects.exclude(seen_at=None).get().name == "elsewhere"

    NodeHost.objects.update(seen_at=None)
    keeper.tick()
    assert NodeHost.objects.exclude(seen_at=None).get().name != "elsewhere"
