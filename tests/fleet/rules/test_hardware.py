from dataclasses import replace
from datetime import UTC, datetime

import pytest

from fleet.rules.demand import Demand
from fleet.rules.hardware import Experience, Hardware, Measured
from fleet.rules.policy import Policy
from fleet.rules.ranking import appraise, rank
from fleet.rules.record import Config, Record
from fleet.rules.state import FleetState
from vast import Offer

NOW = datetime(2026, 1, 5, tzinfo=UTC)
RTX_5090 = Hardware("RTX 5090", 1, 1200, 256, 64)


def guess(hardware, measured=()):
    return Experience(Policy().nominal_rates, measured).guess(hardware)


def offer(id, hardware, dph, **more):
    name, count, capability, ram_gb, cores = hardware
    return Offer(id, id, name, count, dph, compute_cap=capability, cpu_ram_mb=1000 * ram_gb, cpu_cores=cores, **more)


def state(records=()):
    return FleetState(NOW, Policy().changed({"offer_filter": ""}), Demand(), NOW, records=dict(records))


@pytest.mark.parametrize(
    ("hardware", "rate", "basis"),
    [
        (RTX_5090, 68, "limited by RAM"),
        (RTX_5090._replace(ram_gb=128), 24, "limited by RAM"),
        (RTX_5090._replace(ram_gb=1024), 85, "limited by the GPU"),
        (RTX_5090._replace(cores=16), 34, "limited by CPU cores"),
        (Hardware("RTX 5090", 1), 85, "limited by the GPU"),
        (Hardware("A model of next year", 1, 1200, 1024, 64), 85, "limited by the GPU"),
    ],
)
def test_the_first_guess_is_the_least_of_what_gpu_ram_and_cores_allow(hardware, rate, basis):
    assert (guess(hardware).rate, guess(hardware).basis) == (pytest.approx(rate), basis)


def test_four_old_gpus_do_not_beat_one_new_one():
    offers = [offer(1, Hardware("Tesla T4", 4, 750, 192, 48), 0.60), offer(2, RTX_5090, 0.66)]
    assert [candidate.offer.gpu_name for candidate in rank(offers, state())] == ["RTX 5090", "Tesla T4"]


@pytest.mark.parametrize("truth", [30, 140])
def test_machines_that_were_measured_overturn_the_curve_for_their_like_alone(truth):
    measured = 12 * [Measured(RTX_5090, truth, 1)]
    learnt, unlike = guess(RTX_5090._replace(ram_gb=240), measured), Hardware("RTX 3090", 1, 860, 128, 16)
    assert learnt.rate == pytest.approx(truth, rel=0.2)
    assert learnt.basis == "from 12 similar machines"
    assert learnt.spread < guess(RTX_5090).spread
    assert guess(unlike, measured).rate == pytest.approx(guess(unlike).rate, rel=0.01)


def test_one_hosts_wild_benchmark_moves_the_guess_only_so_far():
    assert guess(RTX_5090, [Measured(RTX_5090, 1e6, 0.5)]).rate < 1.35 * guess(RTX_5090).rate


def test_a_benchmark_teaches_and_each_hour_of_proving_teaches_more():
    def expected(record):
        return appraise(offer(2, RTX_5090, 0.6), state({Config(1, "RTX 5090", 1): record})).rate

    benchmarked = Record(bench_rate=100, hardware=RTX_5090)
    proving = benchmarked.plus(NOW, proofs=1000, busy_hours=10)
    assert guess(RTX_5090).rate < expected(benchmarked) < expected(proving) < 100


def test_dear_traffic_outweighs_a_slightly_lower_rent():
    cheap = offer(1, RTX_5090, 0.60, download_per_gb=0.002)
    thirsty = replace(cheap, id=2, machine_id=2, dph=0.54, download_per_gb=0.02)
    assert [candidate.offer for candidate in rank([thirsty, cheap], state())] == [cheap, thirsty]


def test_a_cheap_machine_that_will_probably_miss_the_pass_mark_pays_for_that_risk():
    small = offer(1, RTX_5090._replace(ram_gb=129), 0.26, download_per_gb=0.009)
    sure, lenient = offer(2, RTX_5090, 1.1), replace(state(), policy=state().policy.changed({"min_rate": 10}))
    assert rank([small, sure], lenient)[0].offer == small
    assert rank([small, sure], state())[0].offer == sure
