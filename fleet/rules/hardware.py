"""What to expect of a machine that we have not tried: a first guess from its listing, corrected by machines like it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cached_property, lru_cache
from itertools import pairwise
from math import exp, hypot, inf, log, sqrt
from typing import NamedTuple

from fleet.rules.words import counted
from vast import Offer

# Curio's published proofs per hour by GB of RAM. Under about 84 GB not one partition of a proof fits.
RAM_CURVE = ((84.0, 1.0), (128.0, 24.0), (256.0, 68.0), (384.0, 84.0), (512.0, 95.0))
# The figures below are our assumptions. cuzk's sample configuration has 32 threads, which we take to suit 256 GB.
RATE_PER_CORE = 68 / 32
# Pairs of a generation's lowest compute capability and one GPU's rate, for GPU models that nominal_rates lacks.
GENERATIONS = ((1000, 85.0), (890, 55.0), (800, 34.0), (750, 15.0), (0, 5.0))
UNKNOWN_GPU_RATE = 30.0
# GPUs share the host's buses, so a second one does not double the rate.
GPU_SCALING = 0.7
# When machines are compared, this stands in for whatever a listing left out.
USUAL_RAM_GB, USUAL_CORES = 256.0, 32.0

# The figures below are natural logarithms of ratios, so 0.2 is about 22%. MACHINE_SPREAD is how much machines with the
# same listing differ, and CURVE_SPREAD is how far the first guess for all of them may be off.
MACHINE_SPREAD, CURVE_SPREAD = 0.22, 0.25
# A measured machine that differs by this much in RAM, cores or GPU power has about a third of the weight.
NEAR_RAM, NEAR_CORES, NEAR_GPUS = 0.3, 0.9, 0.6
# A host can report any benchmark, so one machine counts as at most this far from its first guess.
MOST_SURPRISE = log(4)
# The first guess weighs as much as this many machines of the same hardware.
CURVE_WEIGHT = 2.0
SIMILAR = 0.3  # Two machines are called similar when their likeness is at least this.


class Hardware(NamedTuple):
    gpu_name: str
    num_gpus: int
    compute_cap: float | None = None
    ram_gb: float | None = None
    cores: float | None = None

    @classmethod
    def of(cls, offer: Offer) -> "Hardware":
        ram_gb = offer.cpu_ram_mb / 1000 if offer.cpu_ram_mb else None
        return cls(offer.gpu_name, offer.num_gpus, offer.compute_cap or None, ram_gb, offer.cpu_cores or None)


class Limit(StrEnum):
    GPU = "the GPU"
    RAM = "RAM"
    CORES = "CPU cores"


class Guess(NamedTuple):
    rate: float  # proofs per hour
    limit: Limit  # what bounds the first guess
    similar: int  # machines like it that we have measured
    spread: float  # the standard deviation of the logarithm of its rate

    @property
    def basis(self) -> str:
        return f"from {counted(self.similar, 'similar machine')}" if self.similar else f"limited by {self.limit}"


class Measured(NamedTuple):
    hardware: Hardware
    rate: float
    weight: float  # from 0 to 1


class Experience:
    """By how much the machines that we have measured beat or missed their first guesses."""

    def __init__(self, nominal_rates: Mapping[str, float], measured: Iterable[Measured] = ()) -> None:
        self._nominal_rates = nominal_rates
        self._guesses: dict[Hardware, Guess] = {}
        self._surprises: dict[_Shape, list[tuple[float, float]]] = defaultdict(list)
        for hardware, rate, weight in measured:
            shape = self._shape(hardware)
            surprise = log(max(rate, 1e-9) / shape.rate)
            self._surprises[shape].append((max(-MOST_SURPRISE, min(surprise, MOST_SURPRISE)), weight))
        self._kinds = [
            (shape, len(found), sum(weight for _, weight in found), sum(value * weight for value, weight in found))
            for shape, found in self._surprises.items()
        ]

    def guess(self, hardware: Hardware) -> Guess:
        if hardware not in self._guesses:
            shape, similar, weights, surprises = self._shape(hardware), 0, CURVE_WEIGHT, 0.0
            for other, machines, weight, surprise in self._kinds:
                likeness = _likeness(shape, other)
                similar += machines * (likeness >= SIMILAR)
                weights, surprises = weights + likeness * weight, surprises + likeness * surprise
            spread = hypot(MACHINE_SPREAD, CURVE_SPREAD * sqrt(CURVE_WEIGHT / weights))
            self._guesses[hardware] = Guess(shape.rate * exp(surprises / weights), shape.limit, similar, spread)
        return self._guesses[hardware]

    @cached_property
    def scatter(self) -> float:
        """The standard deviation of the measured machines from their first guesses; 0 until there are two."""
        found = [pair for pairs in self._surprises.values() for pair in pairs]
        if not (weights := sum(weight for _, weight in found)):
            return 0
        mean = sum(value * weight for value, weight in found) / weights
        return sqrt(sum(weight * (value - mean) ** 2 for value, weight in found) / weights)

    def _shape(self, hardware: Hardware) -> "_Shape":
        return _shape(hardware, self._nominal_rates.get(hardware.gpu_name))


def ram_for(rate: float) -> float:
    """The GB of RAM that the published curve asks for this rate."""
    return _along(((rate, gb) for gb, rate in RAM_CURVE), rate)


class _Shape(NamedTuple):
    """Hardware as machines are compared: its first guess, and its size by three measures, as logarithms."""

    rate: float
    limit: Limit
    ram: float
    cores: float
    gpus: float


@lru_cache(maxsize=4096)
def _shape(hardware: Hardware, nominal: float | None) -> _Shape:
    capability, ram_gb, cores = hardware.compute_cap, hardware.ram_gb, hardware.cores
    by_generation = next(rate for least, rate in GENERATIONS if capability >= least) if capability else UNKNOWN_GPU_RATE
    gpus = (nominal or by_generation) * max(1, hardware.num_gpus) ** GPU_SCALING
    rate, limit = min(
        (gpus, Limit.GPU),
        (_along(RAM_CURVE, ram_gb) if ram_gb else inf, Limit.RAM),
        (max(1, RATE_PER_CORE * cores) if cores else inf, Limit.CORES),
    )
    return _Shape(rate, limit, log(ram_gb or USUAL_RAM_GB), log(cores or USUAL_CORES), log(gpus))


@lru_cache(maxsize=65536)
def _likeness(one: _Shape, other: _Shape) -> float:
    """How alike two shapes are, from 0 (not at all) to 1 (the same)."""
    gaps = (one.ram - other.ram) / NEAR_RAM, (one.cores - other.cores) / NEAR_CORES, (one.gpus - other.gpus) / NEAR_GPUS
    return exp(-sum(gap * gap for gap in gaps))


def _along(curve: Iterable[tuple[float, float]], x: float) -> float:
    """The curve's value at `x`, by straight lines between its points. The curve is level beyond its ends."""
    for (x0, y0), (x1, y1) in pairwise(curve):
        if x <= x1:
            return y0 + (y1 - y0) * max(0, x - x0) / (x1 - x0)
    return y1
