from datetime import UTC, datetime, timedelta

import pytest

from fleet.rules.record import Record, avoidance
from fleet.rules.work import busy_hours

NOW = datetime(2026, 1, 5, tzinfo=UTC)


def cost(record, dph, now=NOW):
    return record.cost_per_proof(now, record.rate(55, now), dph, 0.5, 1000)


def test_belief_moves_from_similar_hardware_to_the_benchmark_to_production():
    assert Record().rate(55, NOW) == 55
    assert Record(bench_rate=80).rate(55, NOW) == 80
    assert Record(bench_rate=80).plus(NOW, proofs=90, busy_hours=3).rate(55, NOW) < 35


def test_a_slowdown_shows_within_a_day_however_long_the_machine_was_fast():
    record = Record().plus(NOW, proofs=60_000, busy_hours=1000)
    for _ in range(24):
        record = record.plus(NOW, proofs=20, busy_hours=1)
    assert record.rate(55, NOW) < 28


def test_old_evidence_fades():
    flaky = Record().plus(NOW, proofs=110, busy_hours=2, errors=10, failed_boots=2)
    assert cost(flaky, 0.5) > 1.4 * cost(Record(), 0.5)
    assert cost(flaky, 0.5, NOW + timedelta(days=365)) == pytest.approx(cost(Record(), 0.5), rel=0.01)


def test_an_unknown_machine_gets_its_chance_when_it_is_clearly_cheaper():
    proven = Record().plus(NOW, proofs=11_000, busy_hours=200, boots=5, live_hours=200)
    assert cost(Record(), 0.40) < cost(proven, 0.50) < cost(Record(), 0.48)


def test_avoidance_grows_with_each_failure_up_to_a_month():
    assert [avoidance(n) / timedelta(hours=1) for n in (1, 2, 3, 99)] == [6, 24, 96, 720]


def test_overlapping_attempts_are_one_stretch_of_busy_time():
    minutes = [(0, 10), (5, 20), (6, 7), (50, 60), (70, 65)]
    assert busy_hours((NOW + timedelta(minutes=a), NOW + timedelta(minutes=b)) for a, b in minutes) == 0.5
