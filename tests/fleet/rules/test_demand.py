from datetime import UTC, datetime, timedelta

import pytest

from curio import Flow, Market, Reading, Worker
from fleet.rules.demand import judge
from fleet.rules.policy import Policy

NOW = datetime(2026, 1, 5, tzinfo=UTC)
WORKER = Worker(1, "a:1", NOW, tasks=("PSProve", "PoRep"), started_at=NOW - timedelta(hours=5))


def demand(quarters=(), workers=(), market=False, **flow):
    arrivals = [count for quarter in quarters for count in (quarter, 0, 0)]
    arrivals += [0] * (36 - len(arrivals))
    return judge(Reading(NOW, Flow(arrivals=tuple(arrivals), **flow), workers, Market(enabled=market)), Policy())


@pytest.mark.parametrize(
    ("quarters", "state"),
    [([6, 6, 0, 6], "active"), ([5, 5, 5, 5], "idle"), ([900, 1, 1, 1], "idle"), ([100, 100, 0, 0], "idle")],
)
def test_three_quarters_of_an_hour_above_the_idle_rate_are_demand(quarters, state):
    assert demand(quarters).state == state


@pytest.mark.parametrize(("minutes", "done", "state"), [(14, 0, "idle"), (15, 0, "stalled"), (15, 1, "idle")])
def test_proofs_that_wait_while_none_completes_are_a_stall(minutes, done, state):
    assert demand(waiting={"PoRep": 3}, oldest_waiting=NOW - timedelta(minutes=minutes), done_15m=done).state == state


def test_own_sectors_with_no_node_to_make_their_tasks_are_a_stall():
    assert demand(hidden={"PoRep": 40}).state == "stalled"
    assert demand(hidden={"PoRep": 40}, workers=(WORKER,)).state == "idle"


def test_idle_time_runs_from_the_end_of_the_flow_and_a_burst_does_not_reset_it():
    assert not demand([0, 0, 0, 99, 99, 99, 99]).idle_long
    assert demand([0, 0, 0, 0, 99, 99, 99, 99]).idle_long
    assert demand([50, 0, 0, 0, 0, 0, 99, 99, 99]).idle_long


def test_an_enabled_market_is_idle_only_for_as_long_as_a_worker_has_watched_it():
    assert not demand(market=True).idle_long
    assert not demand(market=True, workers=(Worker(1, "a:1", NOW, started_at=NOW - timedelta(minutes=9)),)).idle_long
    assert demand(market=True, workers=(WORKER,)).idle_long


@pytest.mark.parametrize("tasks", [None, ("PoRep",)])
def test_our_workers_are_released_from_an_idle_market_whatever_their_details_say(tasks):
    reading = Reading(NOW, Flow(arrivals=(0,) * 36), (Worker(1, "a:1", NOW, tasks=tasks),), Market(enabled=True))
    assert not judge(reading, Policy(), {"a:1": NOW - timedelta(minutes=59)}).idle_long
    assert judge(reading, Policy(), {"a:1": NOW - timedelta(minutes=60)}).idle_long
