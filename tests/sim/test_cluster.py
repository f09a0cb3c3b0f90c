from datetime import timedelta

import pytest

from curio import Reader
from sim.curio_db import PostgresCluster
from sim.simulator import ClusterSettings
from tests.sim.rig import Rig

PROOFS = "harmony_task_history WHERE name = 'PoRep' AND result"
WAITING = "harmony_task WHERE name = 'PoRep'"


def read(rig, task="PoRep"):
    return Reader(rig.db.database()).read(rig.clock.now(), tasks=[task], lookback=timedelta(hours=1))


def silences(rig):
    return [(rig.clock.now() - worker.last_contact).total_seconds() for worker in read(rig).workers]


def test_a_booted_worker_registers_as_its_env_says_and_beats_each_minute(rig):
    rig.rent(7)
    rig.advance(59)
    assert read(rig).workers == ()
    assert rig.count(WAITING) == rig.world.waiting > 300
    rig.advance(13.5)
    (worker,) = read(rig).workers
    assert (worker.address, worker.name, worker.owned) == ("127.1.0.1:7", "node-7", {"PoRep": 2, "bg:PShareRequest": 1})
    assert silences(rig) == [30]


@pytest.mark.parametrize("market", [False, True])
def test_history_on_postgresql_holds_each_proof_once_through_crashes_and_an_outage(postgres_url, market):
    rig = Rig(PostgresCluster(postgres_url), demand=100, cluster=ClusterSettings(market=market))
    ids = rig.booted(4)
    for fault in (lambda: rig.crash(ids[0]), rig.cut_tunnel, rig.restore_tunnel, lambda: rig.set_demand(0)):
        rig.advance(33)
        fault()
    rig.advance(hours=3)
    rows = rig.db.rows("SELECT task_id FROM harmony_task_history WHERE name IN ('PoRep', 'PSProve') AND result")
    assert len(rows) == len(set(rows)) == rig.world.served == rig.world.arrived > 100
    assert rig.count("harmony_task WHERE name IN ('PoRep', 'PSProve')") == 0
    rig.db.close()


@pytest.mark.parametrize(("demand", "busy_share"), [(20, 0.2), (450, 1)])
def test_a_workers_attempts_overlap_and_together_cover_its_busy_time(make_rig, demand, busy_share):
    rig = make_rig(demand=demand)
    ids = rig.booted(2)
    rig.advance(hours=24)
    spans = sorted(rig.db.rows(f"SELECT work_start, work_end FROM {PROOFS} AND completed_by_host_and_port LIKE '%:1'"))
    covered, reached = timedelta(0), rig.start
    for start, end in spans:
        covered, reached = covered + end - max(start, reached), end
    assert covered / timedelta(minutes=1) == pytest.approx(rig.rented[ids[0]].rental.busy_minutes, rel=0.01)
    assert covered / timedelta(hours=24) == pytest.approx(busy_share, abs=0.03)
    assert sum((end - start for start, end in spans), timedelta(0)) > covered


def test_rows_come_late_out_of_id_order_and_dated_in_the_future(make_rig):
    rig = make_rig(cluster=ClusterSettings(late_share=0.2, skewed_share=1))
    rig.booted(8)
    rig.advance(hours=1)
    rows = rig.db.rows(f"SELECT id, work_end FROM {PROOFS}")
    assert len(rows) < rig.world.served
    assert max(end for _, end in rows) > rig.clock.now()
    rig.advance(5)
    assert min(set(rig.db.rows(f"SELECT id, work_end FROM {PROOFS}")) - set(rows)) < max(rows)


def test_a_dead_worker_keeps_its_tasks_until_a_live_node_deletes_its_row(rig):
    ids = rig.booted(2)
    rig.crash(ids[0])
    rig.advance(10)
    assert read(rig).workers[0].owned == {"PoRep": 2, "bg:PShareRequest": 1}
    rig.advance(5)
    assert [worker.name for worker in read(rig).workers] == ["node-2"]
    rig.crash(ids[1])
    rig.advance(hours=5)
    assert silences(rig) == [5 * 3600]
    assert rig.count(WAITING) == rig.world.waiting
    assert rig.world.lost > 0


def test_a_cut_tunnel_silences_rented_workers_until_it_is_restored(rig):
    rig.booted(2)
    rig.add_foreign_worker(60)
    rig.cut_tunnel()
    rig.advance(20)
    assert [worker.name for worker in read(rig).workers] == ["own-hardware"]
    rig.restore_tunnel()
    assert silences(rig) == [0, 0, 0]


def test_a_cordoned_worker_finishes_its_proofs_and_keeps_only_its_background_task(rig):
    (id,) = rig.booted(1)
    assert "error" not in rig.rpc("Cordon", 1)
    rig.advance(30)
    assert (read(rig).workers[0].owned, rig.count(PROOFS)) == ({"bg:PShareRequest": 1}, 2)
    assert [(m["Unschedulable"], m["RunningTasks"]) for m in rig.rpc("ClusterMachines")["result"]] == [(True, 1)]
    assert rig.rpc("Cordon", "1")["error"]["code"] == -32602
    rig.rpc("Uncordon", 1)
    rig.advance(30)
    assert rig.rented[id].rental.proofs > 15


@pytest.mark.parametrize("fault", ["crash", "fail_tasks", "collapse_output"])
@pytest.mark.parametrize("cured", [True, False])
def test_a_reboot_cures_a_fault_only_if_the_fault_says_so(rig, fault, cured):
    (id,) = rig.booted(1)
    getattr(rig, fault)(id, cured_by_reboot=cured)
    rig.advance(hours=1)
    assert rig.count(PROOFS) < 10
    failures = rig.count("harmony_task_history WHERE NOT result AND err LIKE 'error: %connection refused'")
    assert (failures > 0) == (fault == "fail_tasks")
    rig.reboot(id)
    rig.advance(hours=1)
    assert (rig.count(PROOFS) > 30) == cured


def test_the_market_shows_nothing_without_a_worker_and_then_a_buffer_of_eight(make_rig):
    rig = make_rig(cluster=ClusterSettings(market=True))
    rig.advance(hours=1)
    assert (read(rig).market.enabled, rig.count("harmony_task")) == (True, 0)
    rig.booted(2)
    rig.advance(hours=1)
    reading = read(rig, "PSProve")
    assert (reading.market.waiting, reading.flow.waiting) == (8, {"PSProve": 8})
    assert reading.flow.done_1h == pytest.approx(110, abs=30)


def test_bursts_other_tasks_and_past_history_reach_the_tables(make_rig):
    rig = make_rig(demand=0)
    rig.add_burst(59, minutes_old=20)
    rig.add_tasks(3000)
    rig.write_history("127.9.0.1:1", proofs=100, errors=5)
    flow = read(rig).flow
    assert (flow.waiting, flow.oldest_waiting) == ({"PoRep": 59}, rig.clock.now() - timedelta(minutes=20))
    assert (rig.count("harmony_task"), rig.count(PROOFS), rig.count("harmony_task_history")) == (3059, 100, 105)


def test_a_foreign_instance_is_listed_and_spends_credit_but_is_not_in_our_bill(rig):
    id = rig.add_foreign_instance("training", dph=2)
    rig.advance(hours=1)
    assert (rig.show(id)["label"], rig.rented, rig.bill, rig.world.served) == ("training", {}, 0, 0)
    assert rig.account.credit == pytest.approx(9998)
