"""What the plan would rent now for a steady rate, starting from an empty fleet. Nothing is rented."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import vast
from fleet import snapshot
from fleet.clients import Outside
from fleet.machines import offers, scarcity
from fleet.readouts.layout import proxied
from fleet.rules.cluster import Cluster
from fleet.rules.demand import Demand, DemandState
from fleet.rules.hardware import Hardware
from fleet.rules.limits import BUDGET_HOURS, Commitment
from fleet.rules.plan.planner import plan
from fleet.rules.policy import parse_filter
from fleet.rules.ranking import Candidate, appraise
from fleet.rules.state import FleetState, HostState
from fleet.rules.words import counted, per_thousand
from vast.redact import one_line

NAME_LIMIT = 30
NO_LIMITS = {"max_instances": 10_000, "max_dph": 1e6, "daily_budget": 1e8}


@dataclass(frozen=True, slots=True)
class Quoted:
    """One machine. The texts that its host wrote are safe to print."""

    offer_id: int
    machine_id: int
    gpu_name: str
    num_gpus: int
    ram_gb: float | None
    cpu_cores: float | None
    location: str
    dph: float  # rent and disk
    expected_rate: float
    likely_rates: tuple[float, float]
    rate_basis: str
    usd_per_1000: float  # with its traffic, its boot and its likely failures

    @classmethod
    def of(cls, candidate: Candidate) -> "Quoted":
        offer, hardware = candidate.offer, Hardware.of(candidate.offer)
        return cls(
            offer_id=offer.id,
            machine_id=offer.machine_id,
            gpu_name=one_line(offer.gpu_name)[:NAME_LIMIT],
            num_gpus=offer.num_gpus,
            ram_gb=hardware.ram_gb,
            cpu_cores=hardware.cores,
            location=one_line(offer.location)[:NAME_LIMIT],
            dph=offer.dph,
            expected_rate=candidate.rate,
            likely_rates=candidate.likely_rates,
            rate_basis=candidate.basis,
            usd_per_1000=1000 * candidate.cost,
        )


@dataclass(frozen=True, slots=True)
class Quote:
    rate: float  # as asked for
    offers_found: int
    machines: list[Quoted]
    expected_rate: float
    dph: float  # rent, disks and the proofs' traffic
    running_usd_per_1000: float | None
    usd_per_1000: float | None  # with boots and likely failures
    download_usd: float  # paid once, at boot
    shortfall: list[str]  # why it stops short of the rate and what would lift that; empty if it does not
    warnings: list[str]


def quote(outside: Outside, rate: float) -> Quote:
    """Price a fleet that would deliver `rate` proofs an hour. Raises VastError."""
    known = snapshot.load(outside.clock.now())
    query = parse_filter(known.policy.offer_filter)
    found, caveat = offers.browse(outside, query)
    if caveat and not found:
        raise vast.VastError(f"There is no offer to quote. {caveat}")
    choice, scarce = _Choice(_empty_fleet(known, rate), found), scarcity.explain(outside, query, len(found))
    return Quote(
        rate=rate,
        offers_found=len(found),
        machines=[Quoted.of(candidate) for candidate in choice.taken],
        expected_rate=choice.rate,
        dph=choice.paying.hourly,
        running_usd_per_1000=1000 * choice.paying.hourly / choice.rate if choice.rate else None,
        usd_per_1000=1000 * choice.cost if choice.rate else None,
        download_usd=choice.paying.downloads,
        shortfall=list(_shortfall(choice)),
        warnings=[*query.warnings, *filter(None, (caveat, scarce)), *_long_shots(choice), *_proxied(choice)],
    )


def _empty_fleet(known: FleetState, rate: float) -> FleetState:
    """A fleet with no instances, but with the machines' records. It has an image and a host, as the plan needs both."""
    return FleetState(
        now=known.now,
        policy=known.policy.changed({"sizing": "target", "target_rate": rate, "image": "any"}),
        demand=Demand(DemandState.ACTIVE, rate_15m=rate, rate_1h=rate, sustained=True),
        read_at=known.now,
        records=known.records,
        stances=known.stances,
        avoided=known.avoided,
        hosts={"any": HostState("any", capacity=int(NO_LIMITS["max_instances"]))},
        cluster=Cluster({name: replace(layers, post=()) for name, layers in known.cluster.layers.items()}),
    )


class _Choice:
    """The plan's launches, and their sums."""

    def __init__(self, state: FleetState, found: list[vast.Offer]) -> None:
        made = plan(state, found)
        self.state, self.found, self.obstacle = state, found, made.obstacle
        self.taken = [appraise(step.offer, state) for step in made.steps if step.offer]
        self.rate = sum(candidate.rate for candidate in self.taken)
        self.paying = Commitment.of(state)
        for candidate in self.taken:
            self.paying = self.paying.launching(candidate.offer, state)

    @property
    def cost(self) -> float:
        return sum(candidate.cost * candidate.rate for candidate in self.taken) / self.rate


def _shortfall(choice: _Choice) -> Iterator[str]:
    """Say why the quote stops short. The planner is asked again without the limits, to see what they hold back."""
    state = choice.state
    if not choice.obstacle or choice.rate >= state.policy.target_rate:
        return
    yield f"It stops short, at {choice.rate:,.0f} of {state.policy.target_rate:,.0f} proofs/h: {choice.obstacle}."
    unlimited = _Choice(replace(state, policy=state.policy.changed(NO_LIMITS)), choice.found)
    if limits := _limits_for(unlimited.paying, state):
        yield (
            f"Higher limits would give {unlimited.rate:,.0f} proofs/h at {per_thousand(unlimited.cost)}: "
            f"proofherd policy {limits}"
        )
    if unlimited.obstacle and choice.found:
        yield (
            f"Of the {counted(len(choice.found), 'offer')} found, the plan could take {len(unlimited.taken)} at most. "
            "A looser offer_filter or a lower min_rate may let in more."
        )


def _long_shots(choice: _Choice) -> Iterator[str]:
    """Warn of each machine that the plan would try although it is expected to be a little under the pass mark."""
    for candidate in choice.taken:
        if candidate.rate < (mark := choice.state.policy.pass_mark(candidate.offer.dph)):
            yield (
                f"Machine {candidate.offer.machine_id} is expected under the pass mark of {mark:.0f} proofs/h "
                "(min_rate, max_cost_per_proof), and would be released if its benchmark is."
            )


def _proxied(choice: _Choice) -> Iterator[str]:
    if ids := [str(each.offer.machine_id) for each in choice.taken if proxied(each.offer, choice.state)]:
        yield (
            f"No direct port on {counted(len(ids), 'machine')} ({', '.join(ids)}): proofs would pass through "
            "Vast.ai's SSH proxy, whose speed is not known."
        )


def _limits_for(paying: Commitment, state: FleetState) -> str:
    """The limits that must rise to allow this spending, written as `proofherd policy` takes them."""
    needed = {
        "max_instances": paying.count,
        "max_dph": paying.dph,
        "daily_budget": BUDGET_HOURS * paying.hourly + paying.downloads,
    }
    return " ".join(f"{name}={ceil(value)}" for name, value in needed.items() if value > getattr(state.policy, name))
