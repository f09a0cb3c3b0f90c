"""What we believe of a machine, and what a proof from it should cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from fleet.rules.hardware import Experience, Hardware, Measured

HALF_LIFE = timedelta(days=30)
# Speed is measured over about this much of the latest busy time, so that a slowdown shows within hours.
SPEED_MEMORY_HOURS = 12.0
# A benchmark or a similar machine counts as this much production.
PRIOR_HOURS = 0.25
MOST_RATE_PER_GPU = 1000.0
# An error weighs as much as this many proofs: it wastes a task's attempt and often comes before worse.
ERROR_WEIGHT = 8
PRIOR_PROOFS, PRIOR_TRUST = 50, 0.92
PRIOR_BOOTS, PRIOR_BOOT_CHANCE, PRIOR_BOOT_HOURS = 0.25, 0.85, 1.5
PRIOR_LIVE_HOURS, PRIOR_CRASHES = 24.0, 0.25
PROOF_GB = 0.052  # Each proof's input is about 51 MB, and the host bills it as download.
# A machine that delivers under THROTTLED of its benchmark is held back by its host, so it says less about its hardware.
THROTTLED, THROTTLED_WEIGHT = 0.7, 0.3
# A benchmark is believed up to BOASTFUL times the hardware's first guess, or BORNE_OUT times the measured rate.
BOASTFUL, BORNE_OUT = 3.0, 1.5
STAY_HOURS = 24.0
FIRST_AVOIDANCE, LONGEST_AVOIDANCE = timedelta(hours=6), timedelta(days=30)


class Config(NamedTuple):
    """One machine in one GPU configuration: the unit that a record describes."""

    machine_id: int
    gpu_name: str
    num_gpus: int


@dataclass(frozen=True, slots=True)
class Record:
    """The evidence on one machine, faded up to `as_of`. Only failures that were the machine's fault count."""

    as_of: datetime | None = None
    proofs: float = 0
    errors: float = 0
    timed_proofs: float = 0  # in units of work, so the rates worked out from it are too
    busy_hours: float = 0
    boots: float = 0
    failed_boots: float = 0
    crashes: float = 0
    live_hours: float = 0
    boot_hours: float | None = None
    bench_rate: float | None = None
    hardware: Hardware | None = None  # as its latest offer listed it

    @property
    def measured(self) -> float | None:
        """The rate in production, or None before the machine has been busy for an hour."""
        return self.timed_proofs / self.busy_hours if self.busy_hours >= 1 else None

    def weight(self, now: datetime) -> float:
        return float(0.5 ** max(0.0, (now - self.as_of) / HALF_LIFE)) if self.as_of else 1.0

    def plus(
        self,
        now: datetime,
        *,
        proofs: int = 0,
        units: float | None = None,
        busy_hours: float = 0,
        errors: int = 0,
        boots: int = 0,
        failed_boots: int = 0,
        crashes: int = 0,
        live_hours: float = 0,
    ) -> "Record":
        old = self.weight(now)
        timed, busy = self.timed_proofs * old + (proofs if units is None else units), self.busy_hours * old + busy_hours
        kept = min(1.0, SPEED_MEMORY_HOURS / busy) if busy else 1.0
        return Record(
            as_of=now,
            proofs=self.proofs * old + proofs,
            errors=max(0.0, self.errors * old + errors),
            timed_proofs=timed * kept,
            busy_hours=busy * kept,
            boots=self.boots * old + boots,
            failed_boots=self.failed_boots * old + failed_boots,
            crashes=self.crashes * old + crashes,
            live_hours=self.live_hours * old + live_hours,
            boot_hours=self.boot_hours,
            bench_rate=self.bench_rate,
            hardware=self.hardware,
        )

    def booted(self, now: datetime, took: timedelta) -> "Record":
        hours = took / timedelta(hours=1)
        return replace(self.plus(now, boots=1), boot_hours=(hours + (self.boot_hours or hours)) / 2)

    def benchmarked(self, rate: float, config: Config, nominal_rates: Mapping[str, float]) -> "Record":
        """Adds a benchmark's rate, unless it is implausibly high for the hardware. A host can claim any rate."""
        plausible = BOASTFUL * Experience(nominal_rates).guess(self.hardware or Hardware(*config[1:])).rate
        return replace(self, bench_rate=rate) if rate <= max(plausible, BORNE_OUT * (self.measured or 0)) else self

    def rate(self, similar: float, now: datetime, num_gpus: int = 1) -> float:
        """The expected proofs per busy hour. Production soon outweighs the benchmark or similar hardware."""
        old = self.weight(now)
        prior = self.bench_rate or similar
        rate = (prior * PRIOR_HOURS + self.timed_proofs * old) / (PRIOR_HOURS + self.busy_hours * old)
        return min(rate, MOST_RATE_PER_GPU * num_gpus)

    def lesson(self, config: Config, now: datetime) -> Measured | None:
        """What this record says of similar hardware. A benchmark has half the weight, and busy hours add the rest."""
        if self.bench_rate:
            rate = self.rate(self.bench_rate, now, config.num_gpus)
        elif self.measured:
            rate = self.measured
        else:
            return None
        weight = self.weight(now) * (1 + self.busy_hours) / (2 + self.busy_hours)
        throttled = self.bench_rate and rate < THROTTLED * self.bench_rate
        return Measured(self.hardware or Hardware(*config[1:]), rate, weight * (THROTTLED_WEIGHT if throttled else 1))

    def trust(self, now: datetime) -> float:
        """The share of its rate to count on, given its errors and how little we may know."""
        old = self.weight(now)
        proofs, errors = self.proofs * old, self.errors * old
        return (proofs + PRIOR_PROOFS * PRIOR_TRUST) / (proofs + ERROR_WEIGHT * errors + PRIOR_PROOFS)

    def cost_per_proof(
        self,
        now: datetime,
        rate: float,
        dph: float,
        download: float,
        hours_left: float,
        passing: float = 1,
        first_boot_hours: float = PRIOR_BOOT_HOURS,
    ) -> float:
        """Expected dollars per delivered proof of a new rental, with its boot spread over the time it should last.

        `passing` is its chance of reaching the pass mark.
        """
        old = self.weight(now)
        boot_hours = self.boot_hours or first_boot_hours
        tries = (self.boots + self.failed_boots) * old + PRIOR_BOOTS
        boot_chance = (self.boots * old + PRIOR_BOOT_CHANCE * PRIOR_BOOTS) / tries
        crash_rate = (self.crashes * old + PRIOR_CRASHES) / (self.live_hours * old + PRIOR_LIVE_HOURS)
        stay = max(0.1, min(1 / (1 / STAY_HOURS + crash_rate), hours_left - boot_hours))
        dollars = (download + dph * boot_hours) / (boot_chance * passing) + dph * stay
        return dollars / (rate * self.trust(now) * stay)


def avoidance(failures: int) -> timedelta:
    """How long to leave a machine alone after its latest failure. Each further failure makes it four times as long."""
    return min(FIRST_AVOIDANCE * (1 << 2 * min(failures - 1, 8)), LONGEST_AVOIDANCE)
