"""One Curio row with a nonsensical date, from a real PostgreSQL to our own tables."""

from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from curio import Reader
from fleet.models import Attempt, Status, Worker
from fleet.sync import curio_reading
from sim.curio_db import PostgresCluster
from tests.curio.test_reader import NOW, ago, finished, insert, node, task

COLUMNS = {
    "harmony_machines": ["last_contact"],
    "harmony_machine_details": ["startup_time"],
    "harmony_task": ["posted_time", "update_time"],
    "harmony_task_history": ["posted", "work_start", "work_end"],
}


@pytest.mark.parametrize("date", ["infinity", "-infinity", "9999-12-31 23:59:59", "0001-01-01", "58000-01-01"])
def test_it_blinds_nobody_revives_nobody_and_counts_once(db, postgres_url, date):
    with closing(PostgresCluster(postgres_url)) as cluster:

        def read(now):
            curio_reading.read(
                SimpleNamespace(curio=Reader(cluster.database()), clock=SimpleNamespace(now=lambda: now))
            )
            return Status.get().demand

        cluster.create_tables()
        node(cluster, 1, heard=30)
        insert(cluster, "harmony_machine_details", machine_id=1, id=1, startup_time=ago(90))
        task(cluster, 1, posted=40, owner=1)
        read(NOW)
        for id_ in (1, 2, 3):
            finished(cluster, 10 + id_, end=20)
        for table, columns in COLUMNS.items():
            for id_, column in enumerate(columns, 1):
                cluster.execute(f"UPDATE {table} SET {column} = '{date}' WHERE id = {1 if len(columns) < 3 else id_}")
        for days in (0, 0, 2, 4, 6):
            demand = read(NOW + timedelta(days=days))
            assert (demand["state"], demand["waiting"], demand["running"]) == ("stalled", 1, 0)
            assert all(row.end - row.start <= timedelta(minutes=1) for row in Attempt.objects.all())
        worker = Worker.objects.get()
        assert worker.last_contact == ago(30)
        assert worker.belief.as_of == NOW  # No later pass credited a proof.
