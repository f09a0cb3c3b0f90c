"""The limits that the planner and the gate share, so that the planner never plans what the gate must refuse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from fleet.rules.lifecycle import Phase
from fleet.rules.record import PROOF_GB
from fleet.rules.state import FleetState, InstanceState, Rental
from vast import Offer

DEPARTURE_WINDOW = timedelta(minutes=15)
LAUNCH_LOOP = 3
LAUNCH_MEMORY = timedelta(hours=24)
FIRST_BACKOFF, LONGEST_BACKOFF = timedelta(minutes=10), timedelta(hours=4)
BUDGET_HOURS = 25  # daily_budget covers the last 24 hours and the next one.
ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Commitment:
    """What we would be paying for."""

    count: int
    dph: float
    downloads: float = 0  # dollars for the downloads of the launches that are yet to be made
    traffic: float = 0  # dollars an hour for the proofs' inputs, with every worker busy

    @classmethod
    def of(cls, state: FleetState, instances: Sequence[InstanceState] | None = None) -> "Commitment":
        """What these instances cost. By default they are the whole fleet."""
        instances = state.instances if instances is None else instances
        traffic = sum(_traffic(i, state.rate(i.config)) for i in instances if i.phase != Phase.STOPPED)
        return cls(len(instances), sum(instance.billing for instance in instances), 0, traffic)

    @classmethod
    def planned(cls, state: FleetState) -> "Commitment":
        """What the fleet costs, with the rentals that wait for approval added."""
        paying = cls.of(state)
        for rental in state.awaiting:
            paying = paying._with(rental, state)
        return paying

    def launching(self, offer: Offer, state: FleetState) -> "Commitment":
        return replace(self._with(Rental.of(offer), state), downloads=self.downloads + download_cost(offer, state))

    def starting(self, instance: InstanceState, state: FleetState) -> "Commitment":
        more = self._with(Rental.of(instance), state)
        return replace(more, count=self.count, dph=more.dph - instance.billing)

    def _with(self, rental: Rental, state: FleetState) -> "Commitment":
        traffic = _traffic(rental, state.rate(rental.config, rental.hardware))
        return Commitment(self.count + 1, self.dph + rental.dph, self.downloads, self.traffic + traffic)

    @property
    def hourly(self) -> float:
        """The whole price: rent, disks and traffic."""
        return self.dph + self.traffic

    def breach(self, state: FleetState) -> str | None:
        """Describes the limit that this commitment exceeds, or returns None."""
        policy = state.policy
        if self.count > policy.max_instances:
            return f"{self.count} instances pass max_instances ({policy.max_instances})"
        if self.dph > policy.max_dph + ROUNDING:
            return f"${self.dph:.2f}/h passes max_dph (${policy.max_dph:.2f})"
        day = state.spent_24h + self.downloads + self.hourly
        if self.count and day > policy.daily_budget + ROUNDING:
            return f"${day:.2f} for the last 24 hours and the next one passes daily_budget (${policy.daily_budget:.2f})"
        return None

    def strain(self, state: FleetState) -> str | None:
        """Like `breach`, but also objects to a size that the budget allows now and could not keep up."""
        if breach := self.breach(state):
            return breach
        budget = state.policy.daily_budget
        if BUDGET_HOURS * self.hourly + state.downloads_24h + self.downloads > budget + ROUNDING:
            return f"${self.hourly:.2f}/h with traffic is more than daily_budget (${budget:.2f}) can sustain"
        return None


def disks_breach(state: FleetState, instances: Sequence[InstanceState]) -> str | None:
    """The limit that these instances would exceed even if all were stopped. Money already spent plays no part."""
    policy, disks = state.policy, sum(instance.disk_dph for instance in instances)
    if len(instances) > policy.max_instances:
        return f"{len(instances)} instances pass max_instances ({policy.max_instances})"
    if disks > policy.max_dph + ROUNDING:
        return f"disks of ${disks:.2f}/h pass max_dph (${policy.max_dph:.2f})"
    if 24 * disks > policy.daily_budget + ROUNDING:
        return f"disks of ${24 * disks:.2f} a day pass daily_budget (${policy.daily_budget:.2f})"
    return None


def no_room(state: FleetState, dph: float, paying: Commitment | None = None) -> str | None:
    """Why the plan could not add an instance at this price."""
    paying = paying or Commitment.planned(state)
    return replace(paying, count=paying.count + 1, dph=paying.dph + dph).strain(state)


def download_cost(offer: Offer, state: FleetState) -> float:
    return state.cluster.download_gb(state.policy.layout) * offer.download_per_gb


def _traffic(rental: Rental | InstanceState, rate: float) -> float:
    return rate * PROOF_GB * rental.download_per_gb


def departures_left(state: FleetState, live: int) -> int:
    """How many more of the `live` workers may be sent away now."""
    if state.demand.idle_long:
        return live
    return max(0, max(1, (live + state.departures) // 5) - state.departures)


def last_one_needed(state: FleetState, live: int) -> bool:
    """Whether only one worker is live while work waits. Work is assumed to wait while Curio cannot be read."""
    return live == 1 and bool(state.demand.waiting or state.blind)


class Launch(NamedTuple):
    at: datetime
    accepted: datetime | None  # when Vast.ai accepted it
    reported: datetime | None
    joined: datetime | None
    failed: datetime | None


def failed_in_a_row(launches: Sequence[Launch]) -> tuple[int, datetime | None]:
    """Counts the launches that failed since the last success, and says when one was last tried or failed.

    `launches` is oldest first. A failure does not count if a later launch got past the point at which it failed:
    accepted, then reporting, then in the cluster.
    """
    joined = max((launch.joined for launch in launches if launch.joined and not launch.failed), default=None)
    count, accepted, reported = 0, False, False
    for launch in reversed(launches):
        if launch.failed and not (joined and joined >= launch.failed):
            count += bool(launch.reported or launch.joined) or not (reported if launch.accepted else accepted)
        accepted, reported = accepted or bool(launch.accepted), reported or bool(launch.reported)
    return count, max((launch.failed or launch.at for launch in launches), default=None)


def backoff_until(state: FleetState) -> datetime | None:
    """When the next launch may be tried, if launches keep failing."""
    if state.failed_launches < LAUNCH_LOOP or not state.launch_tried_at:
        return None
    wait = min(FIRST_BACKOFF * (1 << min(state.failed_launches - LAUNCH_LOOP, 8)), LONGEST_BACKOFF)
    return until if (until := state.launch_tried_at + wait) > state.now else None
