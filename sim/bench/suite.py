"""The worlds and the policies by name, and their figures over many seeds."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from fleet.rules.policy import Policy
from sim.bench import takings, trial
from sim.bench.baselines import BASELINES, Fixed, Knobs, nominal_rates
from sim.bench.fast import Proofherd
from sim.listings import Bounds
from sim.market import REAL_LIMITS, REAL_WORLD, SELLING_WORLD, WorldSettings
from sim.world import World

SHAPES = ("steady", "daily", "batches")
WORLDS = {
    "standard": WorldSettings(),
    "long-boots": WorldSettings(boot_hours=(2, 4)),
    "twice-the-bad": WorldSettings(never_boot_share=0.2, slow_share=0.3, crashing_share=0.2),
    "no-bad": WorldSettings(never_boot_share=0, slow_share=0, crashing_share=0),
    "small-market": WorldSettings(market_size=40),
    "tenfold": WorldSettings(market_size=1200, demand_scale=10),
    "real": REAL_WORLD,
    "real-half-gpu": replace(REAL_WORLD, bounds=Bounds(gpu_scale=0.5)),
    "real-double-ram": replace(REAL_WORLD, bounds=Bounds(ram_scale=2)),
    "selling": SELLING_WORLD,
    "selling-two-jobs": replace(SELLING_WORLD, claims=2),
}
# The world pays in dollars, so any fil_usd will do.
SELLER = {"fil_usd": 1, "max_instances": 8, "idle_minutes": 15}
FIXED = {f"fixed-{size}": size for size in range(1, SELLER["max_instances"] + 1)}
# Each is the default policy, in mode auto, with these changes.
OURS: dict[str, dict[str, Any]] = {"proofherd-follow": {"sizing": "follow"}, "proofherd-target": {"sizing": "target"}}
FORGETFUL, UNTAUGHT = "proofherd-no-memory", "proofherd-no-learning"
LEVERS: dict[str, dict[str, Any]] = {
    FORGETFUL: {"sizing": "follow"},
    UNTAUGHT: {"sizing": "follow"},
    "proofherd-no-waiting": {"sizing": "follow", "max_wait_minutes": 0},
    "proofherd-no-parking": {"sizing": "follow", "park_hours": 0},
    "proofherd-no-challengers": {"sizing": "follow", "challengers": False},
}
SELLERS_LEVERS = {"proofherd-idle-60": {"sizing": "follow", "idle_minutes": 60}}
RIVALS = [f"{name}-{setting}" for name in BASELINES for setting in ("default", "tuned")]
TUNED_FILE = Path(__file__).with_name("tuned.json")
FIGURES = ("usd_per_1000", "served", "wait_hours", "floor_ratio")
# Student's t at 95%, for 2 to 10 seeds. Above that it is near enough to 1.96 + 2.5 / (seeds - 1).
T95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)


class Job(NamedTuple):
    policy: str
    shape: str
    seed: int
    world: str = "standard"
    days: float = trial.DAYS
    knobs: Knobs | None = None  # replaces the baseline's own knobs


@dataclass(frozen=True)
class Result:
    demand: str
    policy: str
    usd_per_1000: float
    served: float
    wait_hours: float
    floor_ratio: float
    interval: dict[str, float | None]  # half the width of each figure's 95% interval
    above_floor: dict[str, float]


@dataclass(frozen=True)
class Profit(Result):
    profit_usd: float  # the mean profit of one run
    profit_share: float | None  # None if no job paid more than it cost
    below_ceiling: dict[str, float]  # as shares of the ceiling; they add up to 1 - profit_share


def shapes(world: str) -> Sequence[str]:
    return ("market",) if WORLDS[world].prices else SHAPES


def groups(world: str) -> dict[str, list[str]]:
    """The names of that world's policies, by group."""
    found = {"ours": list(OURS), "levers": list(LEVERS)}
    found |= {kind: [name for name in RIVALS if name.endswith(kind)] for kind in ("tuned", "default")}
    return found | ({"levers": [*SELLERS_LEVERS, *LEVERS], "fixed": list(FIXED)} if WORLDS[world].prices else {})


def measure(jobs: Sequence[Job], on_progress: Callable[[int, int], object]) -> Iterator[tuple[Job, trial.Trial]]:
    with ProcessPoolExecutor() as pool:
        for done, found in enumerate(zip(jobs, pool.map(play, jobs), strict=True), 1):
            on_progress(done, len(jobs))
            yield found


def summarise(shape: str, policy: str, trials: Sequence[trial.Trial]) -> Result:
    figures = {name: [getattr(one, name) for one in trials] for name in FIGURES}
    result = Result(
        demand=shape,
        policy=policy,
        **{name: fmean(values) for name, values in figures.items()},
        interval={name: _interval(values) for name, values in figures.items()},
        above_floor={part: fmean(one.above_floor[part] for one in trials) for part in trial.PARTS},
    )
    return result if trials[0].profit_usd is None else _with_profit(result, trials)


def _with_profit(result: Result, trials: Sequence[trial.Trial]) -> Profit:
    profits, ceiling = [one.profit_usd or 0 for one in trials], fmean(one.ceiling_usd for one in trials)
    interval, share, parts = result.interval | {"profit_usd": _interval(profits), "profit_share": None}, None, {}
    if ceiling:
        share = fmean(profits) / ceiling
        # A ratio of sums is as uncertain as each seed's distance from that ratio.
        misses = [(profit - share * one.ceiling_usd) / ceiling for profit, one in zip(profits, trials, strict=True)]
        interval["profit_share"] = _interval(misses)
        parts = {part: fmean(one.below_ceiling[part] for one in trials) / ceiling for part in takings.PARTS}
    usual: dict[str, Any] = {**vars(result), "interval": interval}
    return Profit(**usual, profit_usd=fmean(profits), profit_share=share, below_ceiling=parts)


def play(job: Job) -> trial.Trial:
    settings = replace(WORLDS[job.world], demand=job.shape)
    return trial.run(partial(_manager, job), job.seed, settings, job.days)


def _manager(job: Job, world: World) -> trial.Manager:
    base, scale = Policy().changed(REAL_LIMITS if world.settings.listings else {}), world.settings.demand_scale
    limits = {name: scale * getattr(base, name) for name in ("target_rate", "max_instances", "max_dph", "daily_budget")}
    # Every machine of these worlds passes the default filter, and checking that would take a third of the run.
    settings = {"mode": "auto", "image": "bench", "offer_filter": ""}
    seller = {**SELLER, "nominal_rates": nominal_rates(world)} if world.settings.prices else {}
    ours = (OURS | LEVERS | SELLERS_LEVERS).get(job.policy, {})
    policy = base.changed({**settings, **limits, **seller, **ours})
    if job.policy in FIXED:
        return Fixed(world, Knobs(FIXED[job.policy]), policy.max_instances, policy.max_dph)
    if ours:
        return Proofherd(world, policy, forgetful=job.policy == FORGETFUL, learns=job.policy != UNTAUGHT)
    name, _, setting = job.policy.rpartition("-")
    knobs = job.knobs or (BASELINES[name].default if setting == "default" else _winner(name, job))
    if name == "manual":
        knobs = replace(knobs, rate=scale * knobs.rate)
    return BASELINES[name](world, knobs, policy.max_instances, policy.max_dph)


def _winner(name: str, job: Job) -> Knobs:
    """The baseline's tuned knobs. A variant world that was not tuned itself uses those of its parent."""
    parent = "selling" if WORLDS[job.world].prices else "standard"
    return Knobs(**_tuned()[job.world if job.world in _tuned() else parent][name][job.shape])


@cache
def _tuned() -> Any:
    return json.loads(TUNED_FILE.read_text())


def _interval(values: list[float]) -> float | None:
    if (count := len(values)) < 2:
        return None
    return (T95[count - 2] if count - 2 < len(T95) else 1.96 + 2.5 / (count - 1)) * stdev(values) / sqrt(count)
