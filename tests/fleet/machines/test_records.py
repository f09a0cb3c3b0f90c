"""Each history row is credited once, to the instance and machine that did the work."""

from datetime import timedelta

import pytest

from fleet.models import Attempt, Instance, Record
from fleet.sync import new_attempts
from sim.curio_db import PostgresCluster
from sim.simulator import CUZK_DOWN, ClusterSettings, Machine

OWN_IDS = 10**9  # beyond the simulator's
INSERT = (
    "INSERT INTO harmony_task_history (id, task_id, name, posted, work_start, work_end, result, err, "
    "completed_by_host_and_port) VALUES (%s, %s, 'PoRep', %s, %s, %s, %s, %s, %s)"
)


def write(herd, id, address, ago, error="", task=None):
    now = herd.clock.now()
    end = now - ago
    herd.sim.db.execute(
        INSERT, [OWN_IDS + id, task or id, now, end - timedelta(minutes=1), end, not error, error, address]
    )


@pytest.fixture
def quiet(make_herd):
    """Four live workers and no work, so that every row is the test's own."""
    herd = make_herd(demand=0, policy={"min_instances": 4}).boot()
    herd.addresses = list(Instance.objects.order_by("id").values_list("curio_address", flat=True))
    return herd


def counts(field):
    return list(Instance.objects.order_by("id").values_list(field, flat=True))


@pytest.mark.parametrize("on", [pytest.param("sqlite", marks=pytest.mark.slow), "postgres"])
def test_late_and_misdated_rows_are_all_counted_once(make_herd, request, on):
    cluster_db = PostgresCluster(request.getfixturevalue("postgres_url")) if on == "postgres" else None
    herd = make_herd(cluster=ClusterSettings(late_share=0.3, skewed_share=0.5), cluster_db=cluster_db).boot()
    herd.run(hours=1)
    herd.policy(paused=True)
    herd.sim.cut_tunnel()
    herd.run(minutes=20)
    truth = {id: contract.rental.proofs for id, contract in herd.sim.rented.items()}
    assert min(truth.values()) > 50
    assert dict(Instance.objects.values_list("vast_id", "proofs")) == truth
    assert sum(Record.objects.values_list("proofs", flat=True)) == sum(truth.values())


def test_ids_out_of_order_and_dates_far_off_change_nothing(quiet):
    for id, hours_ago in [(900, 0), (40, 0.5), (7, 20), (8, 60), (500, -400)]:
        write(quiet, id, quiet.addresses[0], timedelta(hours=hours_ago))
        quiet.monitor()
        quiet.monitor()
    quiet.run(hours=120, every=12 * 60)
    assert counts("proofs") == [5, 0, 0, 0]
    assert list(Attempt.objects.values_list("id", flat=True)) == [
        OWN_IDS + 500
    ]  # only what could be read again is kept


def test_a_large_cluster_finds_a_recent_row_at_once_and_any_late_one_in_half_an_hour(quiet, monkeypatch):
    monkeypatch.setattr(new_attempts, "FEW_ROWS", 0)
    write(quiet, 100, quiet.addresses[1], timedelta())
    quiet.monitor()
    for hours_ago in range(71):
        write(quiet, hours_ago + 1, quiet.addresses[0], timedelta(hours=hours_ago, minutes=20))
    quiet.monitor()
    assert counts("proofs") == [3, 1, 0, 0]
    for minutes in (1, 0.5, 11, 1.5, 16):
        quiet.sim.advance(minutes=minutes)
        quiet.monitor()
    assert counts("proofs") == [71, 1, 0, 0]


def test_a_worker_whose_clock_is_weeks_behind_is_found_through_its_tasks(quiet):
    quiet.sim.add_tasks(1, "PoRep", owner=quiet.sim.live[0])
    [(task,)] = quiet.sim.db.rows("SELECT id FROM harmony_task WHERE name = 'PoRep'", [])
    quiet.monitor()
    quiet.sim.remove_tasks("PoRep")
    write(quiet, 1, quiet.addresses[0], timedelta(days=40), task=task)
    write(quiet, 2, quiet.addresses[0], timedelta(days=40, minutes=1))
    quiet.run(minutes=10)
    assert counts("proofs") == [2, 0, 0, 0]


def test_it_catches_up_after_days_of_downtime_a_bounded_piece_at_a_time(make_herd, monkeypatch):
    monkeypatch.setattr(new_attempts, "ROWS_PER_PASS", 2000)
    herd = make_herd(demand=55, policy={"target_rate": 50}, cluster=ClusterSettings(late_share=0)).boot()
    herd.policy(paused=True)
    herd.sim.advance(hours=5 * 24)
    [contract] = herd.sim.rented.values()
    herd.monitor()
    assert counts("proofs")[0] < contract.rental.proofs / 2
    for _ in range(4):
        herd.monitor()
    assert counts("proofs") == [contract.rental.proofs]


def test_an_idle_worker_is_not_a_slow_one(make_herd):
    herd = make_herd(demand=30, machines=[Machine(1, benchmark=90)], policy={"target_rate": 50}).boot()
    herd.run(hours=8, every=30)
    assert herd.state.rate(Record.objects.get().config) == pytest.approx(90, rel=0.15)


def test_only_the_machines_own_errors_count(quiet):
    errors = [CUZK_DOWN, "error: failed to get chain head", "error: failed to unmarshal request", "preempted"]
    for id, error in enumerate(errors, 1):
        write(quiet, id, quiet.addresses[0], timedelta(), error)
    quiet.monitor()
    assert counts("errors") == [1, 0, 0, 0]
    assert Record.objects.get(errors=1).failures == {"machine": 1, "cluster": 1, "input": 1}


def test_an_error_is_taken_back_when_every_worker_turns_out_to_have_it(quiet):
    for id, address in enumerate(quiet.addresses, 1):
        write(quiet, id, address, timedelta(), CUZK_DOWN)
        quiet.run(minutes=2, every=2)
        if id == 1:
            assert counts("errors") == [1, 0, 0, 0]
    assert counts("errors") == [0, 0, 0, 0]
    assert not Record.objects.filter(errors__gt=0)


def test_a_bad_proof_is_not_the_machines_fault_if_the_task_fails_elsewhere_too(quiet):
    bad = "error: porep failed to validate"
    write(quiet, 1, quiet.addresses[0], timedelta(), bad, task=77)
    write(quiet, 2, quiet.addresses[1], timedelta(), bad, task=77)
    write(quiet, 3, quiet.addresses[1], timedelta(), bad, task=78)
    write(quiet, 4, quiet.addresses[2], timedelta())
    quiet.monitor()
    assert counts("errors") == [0, 1, 0, 0]
