"""Which offer is the best value: expected dollars per delivered proof."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import exp, log, sqrt
from statistics import NormalDist

from fleet.rules.hardware import Hardware
from fleet.rules.limits import download_cost
from fleet.rules.policy import DEDICATED, parse_filter
from fleet.rules.record import PRIOR_BOOT_HOURS, PRIOR_HOURS, PROOF_GB, Config, Record
from fleet.rules.state import FleetState, Stance
from fleet.rules.words import counted, per_thousand
from vast import Offer

# A preferred machine is ranked as if it cost this share of its real cost.
PREFERENCE = 0.75
LEAST_CONTRACT_HOURS = 6.0
LIKELY, HOPE = 1.28, 1.0  # standard deviations, for `likely_rates` and for `hoped_cost`
NOTABLE = 0.95  # A reason mentions the hoped cost only when it is under this share of the expected cost.
LEAST_CHANCE = 0.05
BENCHMARK_SPREAD = 0.2  # Production can fall well short of a benchmark.
# These four figures describe the dedicated layout's link, and are our assumptions.
LINK_SHARE = 0.5  # our share of the listed speed, which all the host's renters use
UNKNOWN_MBPS = 100.0
BOOT_BESIDES_DOWNLOAD_HOURS = 0.5  # the start, the digests and the benchmark
PROXY_PENALTY = 1.5  # Vast.ai's SSH proxy is shared, and nothing says how fast it is.


@dataclass(frozen=True, slots=True)
class Candidate:
    offer: Offer
    config: Config
    rate: float
    cost: float  # expected dollars per unit of work
    stance: Stance
    basis: str  # where the rate comes from, such as "limited by RAM"
    spread: float  # how unsure the rate is: the standard deviation of its logarithm
    hoped_cost: float  # the cost if the machine is as fast as the better ones of its kind
    objection: str = ""  # why the plan will not take the offer

    @property
    def hope(self) -> str:
        lower = self.hoped_cost < NOTABLE * self.cost
        return f", or {per_thousand(self.hoped_cost)} if it is as fast as the better of its kind" * lower

    @property
    def likely_rates(self) -> tuple[float, float]:
        """The range that four such machines in five should fall in."""
        return self.rate * exp(-LIKELY * self.spread), self.rate * exp(LIKELY * self.spread)

    def describe(self, state: FleetState) -> str:
        record = state.record(self.config)
        known = f"{counted(round(record.proofs), 'proof')} and {counted(round(record.errors), 'error')} on record"
        return (
            f"machine {self.offer.machine_id} ({self.offer.num_gpus}× {self.offer.gpu_name}, ${self.offer.dph:.2f}/h, "
            f"{known if record.proofs else 'no proofs on record'}) should give {self.rate:.0f} proofs/h "
            f"({self.basis}) at {per_thousand(self.cost)}"
        )


def config_of(offer: Offer) -> Config:
    return Config(offer.machine_id, offer.gpu_name, offer.num_gpus)


def appraise(offer: Offer, state: FleetState) -> Candidate:
    config, hardware = config_of(offer), Hardware.of(offer)
    rate, record = state.unit_rate(config, hardware), state.record(config)
    hours_left = (offer.ends_at - state.now) / timedelta(hours=1) if offer.ends_at else float("inf")
    basis, spread = _basis(record, hardware, state)
    mark, boot_hours = state.policy.pass_mark(offer.dph), PRIOR_BOOT_HOURS
    passing = 1 if record.bench_rate or not mark else max(LEAST_CHANCE, NormalDist(log(mark), spread).cdf(log(rate)))
    objection = forbidden(offer, state) or rejection(offer.machine_id, state) or _doubt(offer, state, rate, hours_left)
    if state.policy.layout == DEDICATED:
        gb_per_hour = LINK_SHARE * (offer.download_mbps or UNKNOWN_MBPS) * 3600 / 8000
        boot_hours = BOOT_BESIDES_DOWNLOAD_HOURS + state.cluster.download_gb(DEDICATED) / gb_per_hour
        if gb_per_hour / PROOF_GB < rate and not record.measured:
            rate, basis = gb_per_hour / PROOF_GB, "limited by its link"
    cost = record.cost_per_proof(
        state.now, rate, offer.dph, download_cost(offer, state), hours_left, passing, boot_hours
    )
    cost += PROOF_GB * offer.download_per_gb
    # A good find is kept for days and a poor one for an hour, so an untried machine gets the benefit of the doubt.
    hoped = cost * exp(-HOPE * min(spread, state.experience.scatter))
    return Candidate(
        offer, config, rate / state.demand.units, cost, state.stance(config[0]), basis, spread, hoped, objection
    )


def _basis(record: Record, hardware: Hardware, state: FleetState) -> tuple[str, float]:
    """Where the machine's expected rate comes from, and that rate's spread."""
    if record.measured:
        return "measured on this machine", BENCHMARK_SPREAD * sqrt(PRIOR_HOURS / record.busy_hours)
    if record.bench_rate:
        return "from its own benchmark", BENCHMARK_SPREAD
    guess = state.experience.guess(hardware)
    return guess.basis, guess.spread


def rank(offers: Iterable[Offer], state: FleetState) -> list[Candidate]:
    """Sorts by hoped cost, lowest first. Machines to avoid follow the rest, and offers with an objection come last."""

    def order(candidate: Candidate) -> tuple[bool, bool, float, int]:
        cost = candidate.hoped_cost * (PREFERENCE if candidate.stance == Stance.PREFER else 1)
        cost *= PROXY_PENALTY if state.policy.layout == DEDICATED and not candidate.offer.direct else 1
        return bool(candidate.objection), candidate.stance == Stance.AVOID, cost, candidate.offer.machine_id

    return sorted((appraise(offer, state) for offer in offers), key=order)


def forbidden(offer: Offer, state: FleetState) -> str:
    """Why the operator's settings rule the offer out, or "" if they do not."""
    if state.stance(offer.machine_id) == Stance.BLOCKED:
        return f"machine {offer.machine_id} is blocked"
    mismatch = parse_filter(state.policy.offer_filter).mismatch(offer)
    return f"it is outside offer_filter ({mismatch})" if mismatch else ""


def rejection(machine_id: int, state: FleetState) -> str:
    until = state.rejected.get(machine_id)
    return f"an operator rejected it, and it {_left_alone(until, state)}" if until else ""


def _left_alone(until: datetime, state: FleetState) -> str:
    return f"is left alone until {until.astimezone(state.policy.zone):%d %b %H:%M %Z}"


def _doubt(offer: Offer, state: FleetState, rate: float, hours_left: float) -> str:
    until = state.avoided.get(offer.machine_id)
    if until and until > state.now:
        return f"it failed us, and {_left_alone(until, state)}"
    if hours_left < LEAST_CONTRACT_HOURS:
        return "its contract ends too soon to repay a boot"
    mark = state.policy.pass_mark(offer.dph)
    bench = state.record(config_of(offer)).bench_rate
    # An untried machine may well beat others of its kind.
    if (bench or 1.25 * rate) < mark:
        return f"it would not reach the pass mark of {mark:.0f} proofs/h"
    return ""
