"""Searches each baseline's settings, per demand shape, for its lowest cost that does the work in time."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from itertools import product
from statistics import fmean
from typing import Any

from sim.bench.baselines import Knobs
from sim.bench.suite import SHAPES, Job, measure
from sim.bench.trial import Trial

RATES = (60, 75, 90, 105)
# rates (proofs/h), then minutes before growing, then minutes before shrinking
GRID = {
    "skypilot-serve": (RATES, (5, 30), (20, 120, 480)),
    "skypilot-pool": ((0,), (5, 20, 40, 60), (20, 60, 180)),
    "dstack": (RATES, (5, 60), (10, 180, 720)),
    "hpa": (RATES, (0, 30), (30, 120, 480)),
    "manual": ((350, 400, 450, 500, 550, 600), (0,), (60, 240, 720)),
}
LEAST_SERVED, MOST_WAIT_HOURS = 0.99, 1.0
# Every setting meets the first few seeds, and the best of them meet all twenty.
HEATS, FINALISTS, SEEDS = 3, 4, 20
Entry = tuple[str, str, Knobs]


def tune(on_progress: Callable[[int, int], object]) -> dict[str, dict[str, Any]]:
    trials: dict[Entry, list[Trial]] = defaultdict(list)

    def race(entries: list[Entry], seeds: range, places: int) -> list[Entry]:
        jobs = [Job(f"{name}-tuned", shape, seed, knobs=knobs) for seed in seeds for name, shape, knobs in entries]
        for job, found in measure(jobs, on_progress):
            trials[job.policy.removesuffix("-tuned"), job.shape, job.knobs or Knobs()].append(found)
        ranked = sorted(entries, key=lambda entry: _score(trials[entry]))
        return [e for group in product(GRID, SHAPES) for e in [e for e in ranked if e[:2] == group][:places]]

    grid = [
        (name, shape, Knobs(*knobs, by_value=True))
        for name in GRID
        for shape in SHAPES
        for knobs in product(*GRID[name])
    ]
    winners: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, shape, knobs in race(race(grid, range(HEATS), FINALISTS), range(HEATS, SEEDS), 1):
        winners[name][shape] = asdict(knobs)
    return winners


def _score(trials: list[Trial]) -> tuple[float, float]:
    """By how much it fails the conditions, then its cost."""
    served, wait = fmean(one.served for one in trials), fmean(one.wait_hours for one in trials)
    return max(0, LEAST_SERVED - served) + max(0, wait - MOST_WAIT_HOURS), fmean(one.usd_per_1000 for one in trials)
