"""Each test runs on PostgreSQL and on the SQLite stand-in, and expects the same of both."""

from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest

from curio import PROOF_TASKS, Attempt, Blame, CurioError, Flow, Market, Postgres, Reader, Reading, Worker
from sim.curio_db import RELEASES

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)
EPOCH_NOW = 5_802_000  # 30-second epochs since Unix time 1598306400


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


def insert(cluster, table, **row):
    cluster.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))})", [*row.values()])


def node(cluster, id_, address="a:1", heard=1, **more):
    row = {"id": id_, "host_and_port": address, "last_contact": ago(heard), "cpu": 8, "ram": 2**38, "gpu": 1}
    insert(cluster, "harmony_machines", **row, **more)


def task(cluster, id_, name="PSProve", posted=1, owner=None):
    insert(cluster, "harmony_task", id=id_, name=name, posted_time=ago(posted), owner_id=owner, added_by=1)


def finished(cluster, task_id, end, posted=None, name="PSProve", err="", address="a:1"):
    times = {"posted": ago(end + 2 if posted is None else posted), "work_start": ago(end + 1), "work_end": ago(end)}
    outcome = {"result": err == "", "err": err, "completed_by_host_and_port": address}
    insert(cluster, "harmony_task_history", task_id=task_id, name=name, **times, **outcome)


def read(cluster, tasks=PROOF_TASKS):
    return Reader(cluster.database()).read(NOW, tasks=tasks, lookback=timedelta(minutes=20))


@pytest.mark.parametrize("release", RELEASES)
def test_every_release_gives_the_same_reading(empty, release):
    empty.create_tables(release)
    node(empty, 1)
    insert(empty, "harmony_machine_details", machine_id=1, tasks="PoRep,WdPost", startup_time=ago(90))
    task(empty, 10, "PoRep", posted=3, owner=1)
    task(empty, 11, "WdPost", owner=1)
    task(empty, 12, "PoRep", posted=7)
    finished(empty, 8, end=10, name="PoRep")
    finished(empty, 9, end=40, name="PoRep")
    flow = Flow((1, 1, 1, 0), 1, 2, 1, {"PoRep": 1}, oldest_waiting=ago(7))
    kinds = ("PoRep", "WdPost")
    worker = Worker(1, "a:1", ago(1), tasks=kinds, started_at=ago(90), owned=dict.fromkeys(kinds, 1), proof_ids=(10,))
    assert read(empty) == Reading(NOW, flow, (worker,))
    since = ago(10).astimezone(timezone(timedelta(hours=9)))
    assert Reader(empty.database()).attempts(since) == [Attempt(1, 8, "PoRep", "a:1", ago(11), ago(10), True)]


def test_a_migration_is_noticed_while_running(empty):
    empty.create_tables("1.21.0")
    node(empty, 1)
    insert(empty, "harmony_machine_details", machine_id=1)
    reader = Reader(empty.database())
    [before] = reader.read(NOW, tasks=(), lookback=timedelta(0)).workers
    empty.execute("ALTER TABLE harmony_machines ADD COLUMN unschedulable boolean DEFAULT TRUE")
    empty.execute("ALTER TABLE harmony_machine_details ADD COLUMN machine_name text DEFAULT 'rig'")
    empty.execute("ALTER TABLE harmony_machine_details ADD COLUMN version text DEFAULT '1.28.1 abc'")
    [after] = reader.read(NOW, tasks=(), lookback=timedelta(0)).workers
    assert (before.cordoned, before.name, before.version) == (False, "", "")
    assert (after.cordoned, after.name, after.version) == (True, "rig", "1.28.1 abc")


def test_missing_optional_tables_give_defaults(cluster):
    node(cluster, 1)
    for table in ("harmony_machine_details", "sectors_sdr_pipeline", "sectors_snap_pipeline", "proofshare_queue"):
        cluster.execute(f"DROP TABLE {table}")
    assert read(cluster) == Reading(NOW, Flow((0, 0, 0, 0)), (Worker(1, "a:1", ago(1)),))


def test_a_missing_core_table_is_an_error(cluster):
    cluster.execute("DROP TABLE harmony_task")
    with pytest.raises(CurioError, match="harmony_task is not there"):
        read(cluster)


def test_a_retried_task_arrives_once(cluster):
    task(cluster, 1, posted=12)
    finished(cluster, 1, end=9, posted=12, err="error: x")
    finished(cluster, 1, end=4, posted=12, err="preempted")
    finished(cluster, 2, end=1, posted=300)
    assert read(cluster).flow.arrivals == (0, 0, 1, 0)


def test_misdated_rows_neither_inflate_nor_hide_the_flow(cluster):
    task(cluster, 1, posted=-1)
    task(cluster, 2, posted=-600)
    finished(cluster, 3, end=-1, posted=6)
    finished(cluster, 4, end=-600, posted=900)
    finished(cluster, 5, end=25, posted=16)
    flow = read(cluster).flow
    assert (flow.arrivals, flow.done_15m, flow.done_1h) == ((1, 1, 0, 1), 1, 2)


def test_a_dead_owners_task_is_waiting(cluster):
    node(cluster, 1, heard=4)
    task(cluster, 1, posted=30, owner=1)
    flow = read(cluster).flow
    assert (flow.running, flow.waiting, flow.oldest_waiting) == (0, {"PSProve": 1}, ago(30))


def test_rows_with_one_address_are_one_worker(cluster):
    node(cluster, 1, heard=0)
    node(cluster, 2, heard=8, unschedulable=True)
    task(cluster, 5, owner=1)
    task(cluster, 6, owner=2)
    assert read(cluster).workers == (Worker(1, "a:1", NOW, owned={"PSProve": 2}, proof_ids=(5, 6)),)


def test_other_kinds_of_task_are_not_demand_and_are_not_fetched(cluster, monkeypatch):
    sql = "INSERT INTO harmony_task (name, posted_time, added_by) VALUES (%s, %s, 1)"
    cluster.executemany(sql, [("SDR", NOW)] * 2000 + [("PoRep", NOW)])
    finished(cluster, 9000, end=1, name="PoRep")
    database, sizes = cluster.database(), []
    query = database.query
    monkeypatch.setattr(database, "query", lambda *args: sizes.append(len(rows := query(*args))) or rows)
    reading = Reader(database).read(NOW, tasks=["PSProve"], lookback=timedelta(minutes=5))
    assert reading.flow == Flow((0,))
    assert max(sizes) < 20


def test_sectors_that_are_due_and_have_no_task_are_hidden_demand(cluster):
    ready = {"sp_id": 1, "after_precommit_msg_success": True, "seed_epoch": EPOCH_NOW - 3}
    others = [{"seed_epoch": EPOCH_NOW - 2}, {"failed": True}, {"after_porep": True}]
    for number, change in enumerate([{}, {}, {}, *others, {"after_precommit_msg_success": False}]):
        insert(cluster, "sectors_sdr_pipeline", sector_number=number, **ready | change)
    for number, (encoded, proved) in enumerate([(True, False), (True, True), (False, False)]):
        insert(
            cluster, "sectors_snap_pipeline", sp_id=1, sector_number=number, after_encode=encoded, after_prove=proved
        )
    task(cluster, 1, "PoRep")
    assert read(cluster).flow.hidden == {"PoRep": 2, "UpdateProve": 1}
    assert read(cluster, ["PSProve"]).flow.hidden == {}


def test_the_market_queue_is_counted(cluster):
    cluster.execute("UPDATE proofshare_meta SET enabled = TRUE")
    node(cluster, 1)
    task(cluster, 1)
    task(cluster, 2, owner=1)
    states = [{"compute_task_id": id_} for id_ in (None, 1, 2, 99)]
    for number, state in enumerate([*states, {"compute_done": True}, {"compute_done": True, "submit_done": True}]):
        insert(cluster, "proofshare_queue", service_id=number, obtained_at=NOW, request_cid=str(number), **state)
    assert read(cluster).market == Market(enabled=True, waiting=3, unsubmitted=5)


def test_attempts_are_chosen_by_window_address_or_task(cluster):
    finished(cluster, 1, end=5)
    finished(cluster, 700, end=10, address="b'%s:2")
    finished(cluster, 3, end=11)
    finished(cluster, 4, end=7, name="WdPost")
    reader = Reader(cluster.database())
    assert [a.task_id for a in reader.attempts(ago(10))] == [700, 1]
    assert [a.task_id for a in reader.attempts(ago(10), ago(5))] == [700]
    assert [a.task_id for a in reader.attempts(ago(60), address="b'%s:2")] == [700]
    assert [a.task_id for a in reader.attempts_of(range(2, 1200))] == [3, 700]
    assert reader.attempts(ago(60), address="") == reader.attempts_of([]) == []
    assert reader.count_attempts(ago(10), ago(5)) == 1


def test_blame_is_decided_before_the_text_is_cut(cluster):
    finished(cluster, 1, end=3, err=f"error: {'x' * 900}: signal: killed")
    finished(cluster, 2, end=2, err="preempted")
    finished(cluster, 3, end=1, err=None)
    found = [(a.ok, a.blame, len(a.error)) for a in Reader(cluster.database()).attempts(ago(5))]
    assert found == [(False, Blame.MACHINE, 500), (False, None, 9), (False, Blame.UNKNOWN, 0)]


def test_a_database_clock_an_hour_behind_does_not_make_workers_look_dead(on_postgres, postgres_url):
    on_postgres.create_tables()
    on_postgres.execute(
        "CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql "
        "AS $$ SELECT pg_catalog.clock_timestamp() - interval '1 hour' $$"
    )
    node(on_postgres, 1, heard=61)
    task(on_postgres, 1, posted=62, owner=1)
    finished(on_postgres, 2, end=1, posted=67)
    with closing(Postgres(f"{postgres_url}?search_path=curio,pg_catalog")) as database:
        reading = Reader(database).read(NOW, tasks=PROOF_TASKS, lookback=timedelta(minutes=10))
    assert reading.workers[0].last_contact == ago(1)
    assert reading.flow == Flow((1, 1), 1, 1, 1)


def test_a_failed_transaction_writes_nothing(cluster):
    def write_then_fail():
        with cluster.transaction():
            task(cluster, 1)
            assert read(cluster).flow.waiting == {}
            raise KeyError

    with pytest.raises(KeyError):
        write_then_fail()
    task(cluster, 2)
    assert cluster.rows("SELECT id, posted_time FROM harmony_task") == [(2, ago(1))]


def test_the_readers_view_cannot_write(cluster):
    with pytest.raises(CurioError, match=r"read-?only"):
        cluster.database().query("DELETE FROM harmony_task RETURNING id")


def test_a_sector_whose_task_has_used_up_its_attempts_is_no_demand(cluster):
    task(cluster, 1, "UpdateProve")
    for number, id_ in enumerate((None, 1, 99)):
        insert(cluster, "sectors_snap_pipeline", sp_id=5, sector_number=number, after_encode=True, task_id_prove=id_)
    reading = read(cluster)
    assert reading.flow.hidden == {"UpdateProve": 1}
    assert [work.name for work in reading.queue] == ["UpdateProve task 1", "UpdateProve of sector 0 of f05"]


def test_a_misdated_row_does_not_hide_the_live_node_at_its_address(cluster):
    node(cluster, 1, heard=1)
    node(cluster, 2, heard=-600)
    assert [(worker.id, worker.last_contact) for worker in read(cluster).workers] == [(1, ago(1))]
