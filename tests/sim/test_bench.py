import json
from dataclasses import replace

import pytest
from django.core.management import CommandError, call_command

import vast
from fleet.clients import StoredUsage
from fleet.models import Action, current_policy
from fleet.rules.lifecycle import Kind
from fleet.rules.policy import DEFAULT_FILTER, parse_filter
from sim.bench import baselines, fast, report, suite, takings, trial
from sim.listings import Listing
from sim.market import REAL_WORLD, SELLING_WORLD, Model, WorldSettings
from sim.simulator import ClusterSettings, VastSettings
from sim.world import World
from tests.support.command import proofherd


class Unhurried:
    """Pacing would move the simulated clock off its five-minute marks."""

    def __init__(self, clock):
        self.now = clock.now

    def sleep(self, seconds):
        pass


def two_batches(hours):
    return 200 if hours < 5 or hours >= 7.5 else 0


def two_days(hours):
    return two_batches(hours % 24) if hours % 24 < 10 else 0


@pytest.mark.parametrize(("demand", "steps"), [(two_batches, 100), (two_days, 432)])
@pytest.mark.slow
def test_the_full_stack_makes_the_same_decisions_as_the_fast_path(make_herd, demand, steps):
    seed, settings = 5, WorldSettings(demand=demand)
    herd = make_herd(
        demand=None,
        machines=[],
        seed=seed,
        settings=settings,
        policy={"sizing": "follow"},
        reports=True,
        vast=VastSettings(pacing=False),
        cluster=ClusterSettings(late_share=0, skewed_share=0),
    )
    with herd.sim.serve() as url:
        client = vast.Client(herd.sim.api_key, url, clock=Unhurried(herd.clock), budget=vast.Budget(StoredUsage()))
        herd.outside = replace(herd.outside, vast=client)
        herd.run(minutes=5 * steps)
        client.close()
    taken = Action.objects.exclude(outcome="refused").order_by("id")
    full = [((a.created_at - fast.START).total_seconds() // 300, a.kind, a.machine_id) for a in taken]

    world = World(seed, settings)
    manager = fast.Proofherd(world, current_policy())
    for _ in range(steps):
        manager.step(world.step())
    assert full == manager.decisions
    assert bool(herd.state.outlook) == bool(manager.outlook) == (demand is two_days)  # It goes by yesterday.
    assert {kind for _, kind, _ in full} == set(Kind)
    assert (herd.sim.world.served, herd.sim.bill) == (world.served, pytest.approx(world.spent()))


def test_the_floor_buys_the_cheapest_true_proofs_that_are_free():
    one_kind = WorldSettings(models=(Model("RTX 4090", 50, 0.5),), price_sigma=0, rate_sigma=0, slow_share=0)
    assert trial.floor(0, one_kind, days=1) == pytest.approx(0.5 / 50)


@pytest.mark.parametrize("world", ["standard", "real"])
def test_every_machine_passes_the_default_filter_so_the_benchmark_may_skip_it(world):
    offers = fast.offers_in(World(0, suite.WORLDS[world]))
    assert [parse_filter(DEFAULT_FILTER).mismatch(offer) or "" for offer in offers] == 120 * [""]


def test_the_real_floor_pays_for_each_proofs_traffic():
    listing = Listing("RTX 4090", 1, 890, 24, 256, 64, dph_base=0.5, storage_cost=0.288, download_per_gb=0.01)
    one_kind = replace(REAL_WORLD, listings=(listing,), price_sigma=0, rate_sigma=0, slow_share=0)
    assert trial.floor(0, one_kind, days=1) == pytest.approx((0.5 + 0.1) / 68 + 0.052 * 0.01)


@pytest.mark.parametrize("world", ["standard", "real"])
def test_the_dollars_above_the_floor_are_all_accounted_for_and_no_cause_is_negative(world):
    found = suite.play(suite.Job("proofherd-follow", "batches", 0, world, days=2))
    assert sum(found.above_floor.values()) == pytest.approx(found.floor_ratio - 1)
    assert found.above_floor["boots"] > 0.05
    assert min(share for part, share in found.above_floor.items() if part != "overpaying") > -1e-9


@pytest.mark.slow
def test_the_command_prints_one_object_and_a_chart_and_follow_is_the_cheapest(tmp_path):
    chart = tmp_path / "chart.svg"
    arguments = ["--json", "--seeds", "2", "--days", "3", "--demand", "Daily", "--chart", str(chart)]
    results = json.loads(proofherd("bench", *arguments, home=tmp_path / "home").stdout)["results"]
    assert [result["policy"] for result in results] == [*suite.OURS, *suite.RIVALS]
    cheapest = min(results, key=lambda result: result["usd_per_1000"])
    assert (cheapest["policy"], cheapest["demand"]) == ("proofherd-follow", "daily")
    assert cheapest["served"] > 0.98
    assert chart.read_text().count("<rect") == 1 + len(results)


@pytest.mark.parametrize("arguments", [("--policy", "karpenter"), ("--demand", "spiky"), ("--seeds", "0")])
def test_a_bad_choice_is_refused_before_any_run(arguments):
    with pytest.raises(CommandError, match=r"Choose from|Give 1 to"):
        call_command("bench", *arguments)


@pytest.mark.parametrize("world", ["selling", "selling-two-jobs"])
def test_a_sellers_profit_and_losses_add_up_to_the_ceiling(world):
    for policy in ("proofherd-follow", "hpa-tuned", "fixed-3"):
        found = suite.play(suite.Job(policy, "market", 0, world, days=2))
        assert found.profit_usd + sum(found.below_ceiling.values()) == pytest.approx(found.ceiling_usd)
        assert 0 < found.profit_usd < found.ceiling_usd
        assert min(usd for part, usd in found.below_ceiling.items() if part != "bursts") > -1e-9


@pytest.mark.parametrize("times_cost", [0.6, 2])
def test_the_ceiling_takes_only_jobs_that_pay_and_a_baseline_sits_out_the_rest(times_cost):
    cost = 0.95 / 70
    settings = replace(SELLING_WORLD, demand=450, noise=False, prices=(times_cost * cost,))
    fixed = trial.run(lambda world: baselines.Fixed(world, baselines.Knobs(1), 8, 10), 0, settings, days=1)
    assert fixed.ceiling_usd == pytest.approx(24 * 450 * cost * max(0, times_cost - 1))
    assert fixed.profit_usd == pytest.approx(22.4 * 70 * times_cost * cost - 24 * 0.95 - 0.90, abs=0.3)
    knobs = baselines.Knobs(70, down=60, boost=2)
    rival = trial.run(lambda world: baselines.Hpa(world, knobs, 8, 10), 0, settings, days=1)
    assert rival.served > 0.6 if times_cost > 1 else rival.profit_usd == 0


def test_the_share_is_all_the_profit_over_all_the_ceilings():
    def run(profit, ceiling):
        parts = dict.fromkeys(takings.PARTS, 0) | {"boots": ceiling - profit}
        return trial.Trial(1, 1, 0, 1, dict.fromkeys(trial.PARTS, 0), profit, ceiling, parts)

    result = suite.summarise("market", "any", [run(90, 100), run(30, 300)])
    assert (result.profit_usd, result.profit_share, result.below_ceiling["boots"]) == (60, 0.3, 0.7)
    unpaid = suite.summarise("market", "any", [run(-5, 0)])
    assert unpaid.profit_share is None
    assert "–" in "".join(report.table([unpaid]))


def test_the_command_holds_a_seller_against_fixed_fleets_and_baselines(tmp_path):
    arguments = ["--world", "selling", "--json", "--seeds", "1", "--days", "3"]
    results = json.loads(proofherd("bench", *arguments, home=tmp_path / "home").stdout)["results"]
    assert [result["policy"] for result in results] == [*suite.OURS, *suite.RIVALS, *suite.FIXED]
    best = max(results, key=lambda result: result["profit_share"])
    assert (best["policy"], best["demand"]) == ("proofherd-follow", "market")
    assert best["profit_usd"] > 0
    assert 0 < best["served"] < 1 < best["floor_ratio"]
