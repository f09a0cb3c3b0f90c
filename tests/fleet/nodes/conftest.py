from io import StringIO

import pytest
from django.core.management import call_command

from sim.simulator import Machine, VastSettings
from tests.fleet.nodes.command import STAND_IN_BYTES
from tests.fleet.nodes.rig import Rig
from tests.support import sshd


@pytest.fixture
def rig(transactional_db, make_herd, tmp_path, monkeypatch):
    if not sshd.SSHD:
        pytest.skip(sshd.MISSING)
    machines, token = [Machine(id, boot_hours=0.05) for id in (1, 2)], StringIO()
    vast = VastSettings(pacing=False)  # Its clock stands still while a process of its own waits.
    herd = make_herd(demand=0, machines=machines, policy={"layout": "dedicated"}, nodes=False, vast=vast)
    call_command("token", "test", "--role", "operator", stdout=token)
    rig = Rig(herd, tmp_path, token.getvalue().strip())
    monkeypatch.setenv("PATH", rig.path)
    monkeypatch.setattr("fleet.nodes.host.NODE_BYTES", STAND_IN_BYTES)
    yield rig
    rig.close()
    assert not rig.cluster.alive
