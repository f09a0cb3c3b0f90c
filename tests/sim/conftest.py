import pytest

from sim.curio_db import SqliteCluster
from tests.sim.rig import Rig


@pytest.fixture
def make_rig(tmp_path):
    db = SqliteCluster(tmp_path / "curio.db")
    yield lambda **options: Rig(db, **options)
    db.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
