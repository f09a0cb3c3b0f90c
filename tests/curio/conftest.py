from contextlib import closing

import pytest

from sim.curio_db import PostgresCluster, SqliteCluster


@pytest.fixture
def on_postgres(postgres_url):
    with closing(PostgresCluster(postgres_url)) as cluster:
        yield cluster


@pytest.fixture
def on_sqlite(tmp_path):
    with closing(SqliteCluster(tmp_path / "curio #1.db")) as cluster:
        yield cluster


@pytest.fixture(params=["on_postgres", "on_sqlite"])
def empty(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def cluster(empty):
    empty.create_tables()
    return empty
