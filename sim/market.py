"""What a seed fixes in advance: the machines, the demand and the noise."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from statistics import NormalDist

from sim.listings import HOURS_A_MONTH, REAL, Bounds, Listing

# Proofs per hour, given the hours since the start.
Curve = Callable[[float], float]
# The name of a shape, a constant rate, or a curve.
Demand = str | float | Curve

FIRST_MACHINE_ID = 1001
NORMAL_ABOVE = 100  # a Poisson count with a larger mean is drawn from its normal approximation
_MASK = 2**64 - 1
DOWNLOAD_GB = 160
GPU_RAM_AND_CAPABILITY = {"RTX 3090": (24.576, 860), "A40": (46.068, 860), "RTX 5090": (32.607, 1200)}


@dataclass(frozen=True)
class Model:
    gpu: str
    rate: float
    price: float


MODELS = (Model("RTX 3090", 32, 0.30), Model("A40", 36, 0.45), Model("RTX 4090", 55, 0.48), Model("RTX 5090", 85, 0.66))


@dataclass(frozen=True)
class WorldSettings:
    """The world's numbers. All are assumptions; pairs are the ends of a uniform range."""

    market_size: int = 120
    models: tuple[Model, ...] = MODELS
    listings: tuple[Listing, ...] = ()  # If given, machines take these and `bounds` in place of `models`.
    bounds: Bounds = Bounds()  # noqa: RUF009 (it is frozen)
    price_sigma: float = 0.22
    max_price: float = 0.90
    rate_sigma: float = 0.25
    never_boot_share: float = 0.10
    slow_share: float = 0.15
    slow_delivers: tuple[float, float] = (0.2, 0.6)
    crashing_share: float = 0.10
    crashing_gap_hours: float = 8
    sound_gap_hours: float = 400
    boot_hours: tuple[float, float] = (1, 2)
    restart_minutes: float = 15
    free_share: float = 0.6
    renter_gap_hours: float = 18
    renter_stay_hours: float = 12
    download_usd: float = 0.50
    proof_gb: float = 0  # downloaded for each proof
    disk_dph: float = 0.06  # while stopped; and while running, unless a listing prices the disk
    disk_gb: float = 250
    demand: Demand = "steady"
    demand_scale: float = 1
    deadline_hours: float = 4
    # As Curio's proof market: a job waits only in our short queue, and the rest go to other sellers.
    hidden: bool = False
    claims: int = 2  # the tasks that a worker holds while work waits
    prices: tuple[float, ...] = ()  # dollars per job, one of which holds for `price_hours`
    price_hours: tuple[float, float] = (24, 72)
    restart_chance: float = 1  # the chance that a parked machine is still free, apart from what other renters do
    noise: bool = True  # Without noise, arrivals and output follow their rates as closely as whole proofs can.


REAL_WORLD = WorldSettings(
    listings=REAL, price_sigma=0.15, rate_sigma=0.2, download_usd=0.90, proof_gb=0.052, disk_dph=0.07
)
SELLER = Model("RTX 4090", 70, 0.95)
SELLING_WORLD = WorldSettings(
    models=(SELLER,),
    max_price=SELLER.price,
    **dict.fromkeys(("price_sigma", "rate_sigma", "never_boot_share", "slow_share", "crashing_share"), 0),  # type: ignore[arg-type]
    sound_gap_hours=math.inf,
    boot_hours=(1.5, 1.5),
    free_share=1,
    renter_gap_hours=math.inf,
    restart_chance=0.7,
    download_usd=0.90,
    disk_dph=0.07,
    demand="market",
    deadline_hours=0.75,
    hidden=True,
    claims=10,  # Curio's MaxPending
    prices=tuple(SELLER.price / SELLER.rate * times for times in (0.6, 1.5, 2, 2.5)),
)
REAL_LIMITS = {"max_dph": 15, "daily_budget": 360, "min_rate": 15}  # the limits of every policy in REAL_WORLD


@dataclass(frozen=True, slots=True)
class Machine:
    """The defaults make a machine that is always free and never fails."""

    id: int
    gpu: str = "RTX 4090"
    price: float = 0.48  # per hour, with the standard disk
    benchmark: float = 55
    delivers: float = 1  # the share of its benchmark
    boots: bool = True
    boot_hours: float = 1
    crash_gap_hours: float = math.inf
    contested: bool = False  # whether others rent it
    contract_hours: float = 180 * 24
    listing: Listing | None = None

    @property
    def true_rate(self) -> float:
        return self.benchmark * self.delivers


def listing_of(machine: Machine, s: WorldSettings) -> Listing:
    """The machine's listing. One of the standard world has none, so it gets a host too large to limit its speed."""
    if machine.listing:
        return replace(machine.listing, gpu=machine.gpu)
    gpu_ram, capability = GPU_RAM_AND_CAPABILITY.get(machine.gpu, (24.564, 890))
    prices = machine.price - s.disk_dph, s.disk_dph * HOURS_A_MONTH / s.disk_gb, s.download_usd / DOWNLOAD_GB
    return Listing(machine.gpu, 1, capability, gpu_ram, 515.2, 64, *prices)


def draw_machines(seed: int, settings: WorldSettings) -> list[Machine]:
    return [_draw_machine(seed, FIRST_MACHINE_ID + n, settings) for n in range(settings.market_size)]


def _draw_machine(seed: int, machine_id: int, s: WorldSettings) -> Machine:
    # Every value is drawn whatever the kind, so that changing one setting leaves the rest of the market as it was.
    rng = Random(f"{seed}/machine/{machine_id}")
    models: tuple[Listing | Model, ...] = s.listings or s.models
    model, kind, slowness = rng.choice(models), rng.random(), rng.uniform(*s.slow_delivers)
    markup, luck = rng.lognormvariate(0, s.price_sigma), rng.lognormvariate(0, s.rate_sigma)
    if isinstance(model, Listing):
        listing, price, rate = model, model.dph_base * markup + model.disk_dph(s.disk_gb), s.bounds.rate(model)
    else:
        listing, price, rate = None, min(s.max_price, model.price * markup), model.rate
    slow_from = s.never_boot_share
    crashing_from = slow_from + s.slow_share
    crashing = crashing_from <= kind < crashing_from + s.crashing_share
    return Machine(
        id=machine_id,
        gpu=model.gpu,
        price=round(price, 4),
        benchmark=rate * luck,
        delivers=slowness if slow_from <= kind < crashing_from else 1,
        boots=kind >= slow_from,
        boot_hours=rng.uniform(*s.boot_hours),
        crash_gap_hours=s.crashing_gap_hours if crashing else s.sound_gap_hours,
        contested=True,
        listing=listing,
    )


def demand_curve(demand: Demand, seed: int) -> Curve:
    if callable(demand):
        return demand
    if not isinstance(demand, str):
        if not 0 <= demand < math.inf:
            raise ValueError(f"Demand must be 0 or more proofs an hour, not {demand}.")
        return lambda hours: demand
    shapes: dict[str, Curve] = {
        "steady": lambda hours: 450,
        "daily": lambda hours: 280 + 190 * math.sin(2 * math.pi * hours / 24),
        "batches": _batches(seed),
        "market": _spells(Random(f"{seed}/market"), _market_spell),
    }
    if demand not in shapes:
        raise ValueError(f"There is no demand shape {demand!r}. Choose from: {', '.join(shapes)}.")
    return shapes[demand]


def _batches(seed: int) -> Curve:
    rng = Random(f"{seed}/batches")
    switches = [12.0]

    def rate(hours: float) -> float:
        while switches[-1] <= hours:
            switches.append(switches[-1] + (rng.uniform(2, 10) if len(switches) % 2 else rng.uniform(6, 18)))
        return 0 if bisect_right(switches, hours) % 2 else 450

    return rate


def price_curve(settings: WorldSettings, seed: int) -> Curve:
    """Dollars per job."""
    if not settings.prices:
        return lambda hours: 0
    return _spells(
        Random(f"{seed}/prices"), lambda rng, _: (rng.choice(settings.prices), rng.uniform(*settings.price_hours))
    )


def _market_spell(rng: Random, number: int) -> tuple[float, float]:
    return (0, rng.uniform(2, 12)) if number % 2 else (rng.choice((60, 200, 450)), rng.uniform(6, 30))


def _spells(rng: Random, draw: Callable[[Random, int], tuple[float, float]]) -> Curve:
    """A curve of consecutive spells. `draw` gives the nth spell's value and its length in hours."""
    ends, values = [0.0], [0.0]

    def value(hours: float) -> float:
        while ends[-1] <= hours:
            level, length = draw(rng, len(ends) - 1)
            ends.append(ends[-1] + length)
            values.append(level)
        return values[bisect_right(ends, hours)]

    return value


def chance(seed: int, stream: int, step: int) -> float:
    """A number between 0 and 1 that depends on these three alone, not on what was drawn before (SplitMix64)."""
    x = (seed * 0xD1342543DE82EF95 + stream * 0xA0761D6478BD642F + (step + 1) * 0x9E3779B97F4A7C15) & _MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & _MASK
    return (((x ^ x >> 31) >> 24) + 0.5) / 2**40


def poisson(mean: float, quantile: float) -> int:
    if mean > NORMAL_ABOVE:
        return round(NormalDist(mean, math.sqrt(mean)).inv_cdf(quantile))
    count = 0
    mass = total = math.exp(-mean)
    while total < quantile:
        count += 1
        mass *= mean / count
        total += mass
    return count
