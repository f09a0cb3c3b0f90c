"""Searches each baseline's settings, per demand shape, for the lowest cost that keeps up, or the highest profit."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import product
from statistics import fmean
from typing import Any

from sim.bench.baselines import Knobs
from sim.bench.suite import WORLDS, Job, measure, shapes
from sim.bench.trial import Trial

# The per-machine rates to try lie around what the best-value machines of that world give.
RATES = {
    "standard": (48, 54, 60, 70),
    "real": (56, 62, 68, 76),
    "real-half-gpu": (50, 56, 62, 68),
    "real-double-ram": (88, 100, 112, 126),
}
# rates (proofs/h; None for the world's), then minutes before growing, then minutes before shrinking
GRID = {
    "skypilot-serve": (None, (5, 30), (120, 480)),
    "skypilot-pool": ((0,), (10, 20, 30, 45, 60, 90), (20, 90)),
    "dstack": (None, (5, 60), (180, 720)),
    "hpa": (None, (0, 30), (120, 480)),
    "manual": ((360, 400, 440, 500, 540, 570, 600), (0,), (15, 60)),
}
# The same for sellers, with a fourth list: what a full queue multiplies the arrivals by.
SELLERS_GRID = {
    "skypilot-serve": ((70, 80, 95), (5, 30), (20, 60, 120), (1, 2)),
    "skypilot-pool": ((0,), (45, 90, 120, 180, 360), (5, 10, 20, 60), (1,)),
    "dstack": ((70, 80, 95), (5, 120), (60, 120, 240), (1, 2)),
    "hpa": ((70, 80, 95), (0, 30), (20, 60, 120), (1, 2)),
    "manual": ((70, 140, 210, 280), (0,), (5, 15, 60), (1,)),
}
LEAST_SERVED, MOST_WAIT_HOURS = 0.99, 1.0
# Every setting runs on the first few seeds, and the best of them run on all twenty.
HEATS, FINALISTS, SEEDS = 4, 3, 20
NUDGE, MOST_NUDGES = 0.92, 6
Entry = tuple[str, str, Knobs]


def tune(world: str, on_progress: Callable[[int, int], object]) -> dict[str, dict[str, Any]]:
    trials: dict[Entry, list[Trial]] = defaultdict(list)

    def run(entries: list[Entry], seeds: range) -> None:
        jobs = [Job(f"{name}-tuned", shape, seed, world, knobs=k) for seed in seeds for name, shape, k in entries]
        for job, found in measure(jobs, on_progress):
            trials[job.policy.removesuffix("-tuned"), job.shape, job.knobs or Knobs()].append(found)

    def race(entries: list[Entry], seeds: range, places: int) -> list[Entry]:
        run(entries, seeds)
        ranked = sorted(entries, key=lambda entry: _score(trials[entry]))
        groups = [[entry for entry in ranked if entry[:2] == group] for group in product(GRID, shapes(world))]
        if places == 1:
            return [group[0] for group in groups]
        # A few seeds can flatter a setting, so the cheapest with room to spare goes on too.
        roomy = [min(group, key=lambda entry: _score(trials[entry], spare=0.5)) for group in groups]
        return list(dict.fromkeys([entry for group in groups for entry in group[:places]] + roomy))

    grid = [(name, shape, knobs) for name in GRID for shape in shapes(world) for knobs in _settings(name, world)]
    winners: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, shape, knobs in race(race(grid, range(HEATS), FINALISTS), range(HEATS, SEEDS), 1):
        # Where machines differ widely, the first seeds may flatter every finalist. A winner that then falls behind is
        # given more capacity, step by step.
        tried = [(name, shape, knobs)]
        while knobs.rate and _score(trials[tried[-1]])[0] and len(tried) <= MOST_NUDGES:
            knobs = replace(knobs, rate=round(knobs.rate * (1 / NUDGE if name == "manual" else NUDGE)))
            tried.append((name, shape, knobs))
            trials[tried[-1]] = []
            run(tried[-1:], range(SEEDS))
        winners[name][shape] = asdict(min(tried, key=lambda entry: _score(trials[entry]))[2])
    return winners


def _settings(name: str, world: str) -> list[Knobs]:
    rates, ups, downs, boosts = SELLERS_GRID[name] if WORLDS[world].prices else (*GRID[name], (1,))
    tried = product(rates or RATES.get(world, RATES["standard"]), ups, downs, boosts)
    return [Knobs(rate, up, down, by_value=True, boost=boost) for rate, up, down, boost in tried]


def _score(trials: list[Trial], spare: float = 0) -> tuple[float, float]:
    """How far a setting falls short on work done and waiting, then its cost. A seller is scored by its profit alone."""
    if trials[0].profit_usd is not None:
        return 0, -fmean(one.profit_usd or 0 for one in trials)
    served, wait = fmean(one.served for one in trials), fmean(one.wait_hours for one in trials)
    shortfall = max(0, LEAST_SERVED - served) + max(0, wait - MOST_WAIT_HOURS + spare)
    return shortfall, fmean(one.usd_per_1000 for one in trials)
