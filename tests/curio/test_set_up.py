"""The layers and the storage's liveness, on both databases."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from curio import CurioError, Postgres, Reader, layers, storage
from sim.curio_db import PostgresCluster

NOW, MINUTE = datetime(2026, 3, 1, tzinfo=UTC), timedelta(minutes=1)


def test_a_url_fails_from_its_first_failure_since_it_was_alive(cluster):
    for url, live, dead in (("never", None, 90), ("again", 70, 50), ("mended", 5, 90), ("well", 5, None)):
        times = [None if ago is None else NOW - ago * MINUTE for ago in (0, live, dead)]
        cluster.execute("INSERT INTO sector_path_url_liveness VALUES ('path', %s, %s, %s, %s, NULL)", [url, *times])
    for id, (address, ago) in enumerate((("before", 200), ("first", 90), ("reached", 70), ("last", 1))):
        row = [id, id, storage.TASK, *[NOW - ago * MINUTE] * 3, address]
        cluster.execute("INSERT INTO harmony_task_history VALUES (%s, %s, %s, %s, %s, %s, TRUE, '', %s)", row)
    assert storage.failing_urls(cluster.database()) == [
        ("never", NOW - 90 * MINUTE, {"first", "reached", "last"}),
        ("again", NOW - 50 * MINUTE, {"last"}),
    ]


def test_layers_stack_on_base_and_stuck_sectors_are_no_backlog(cluster):
    for title, text in (
        ("base", "EnablePoRepProof = true\nEnableProofShare = true"),
        ("a", "EnableProofShare = false"),
    ):
        cluster.execute("INSERT INTO harmony_config (title, config) VALUES (%s, %s)", [title, f"[Subsystems]\n{text}"])
    assert layers.read(cluster.database(), ["a"]).tasks == ("PoRep",)
    assert layers.read(cluster.database(), ["a", "b"]).missing == ("b",)
    cluster.execute("INSERT INTO sectors_snap_pipeline VALUES (1, 1, NULL, TRUE, FALSE), (1, 2, 77, TRUE, FALSE)")
    reader = Reader(cluster.database())
    assert reader.backlog(NOW, ["UpdateProve"]) == {"UpdateProve": 1}
    assert reader.read(NOW, tasks=["UpdateProve"], lookback=60 * MINUTE).flow.stuck == {"UpdateProve": 1}


def test_a_login_with_only_the_grants_of_0_1_0_still_runs_the_fleet_and_is_told(make_herd, postgres_url):
    herd = make_herd(demand=50, policy={"target_rate": 50}, cluster_db=PostgresCluster(postgres_url))
    role = f"reader_{postgres_url.rpartition('_')[2]}"
    herd.sim.db.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD 'secret'; GRANT USAGE ON SCHEMA curio TO {role}; "
        f"GRANT SELECT ON ALL TABLES IN SCHEMA curio TO {role}; "
        f"REVOKE SELECT ON harmony_config, {storage.TABLE} FROM {role}"
    )
    with closing(Postgres(f"postgresql://{role}:secret@{postgres_url.partition('@')[2]}")) as database:
        with pytest.raises(CurioError, match="permission denied"):
            storage.failing_urls(database)
        herd.outside.curio.database = database
        herd.boot()
    assert (len(herd.sim.live), set(herd.alerts)) == (1, {"storage_unwatched"})
