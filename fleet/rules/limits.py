"""The limits that planner and gate share, so that the one never plans what the other must refuse."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from fleet.rules.record import DOWNLOAD_GB
from fleet.rules.state import FleetState, InstanceState
from vast import Offer

DEPARTURE_WINDOW = timedelta(minutes=15)
LAUNCH_LOOP = 3
FIRST_BACKOFF, LONGEST_BACKOFF = timedelta(minutes=10), timedelta(hours=4)
ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Commitment:
    """What we would be paying for."""

    count: int
    dph: float
    downloads: float = 0

    @classmethod
    def of(cls, instances: Iterable[InstanceState]) -> "Commitment":
        prices = [instance.billing for instance in instances]
        return cls(len(prices), sum(prices))

    def launching(self, offer: Offer) -> "Commitment":
        return Commitment(self.count + 1, self.dph + offer.dph, self.downloads + download_cost(offer))

    def starting(self, instance: InstanceState) -> "Commitment":
        return Commitment(self.count, self.dph + instance.dph - instance.billing, self.downloads)

    def breach(self, state: FleetState) -> str | None:
        """The money limit that it passes, in words."""
        policy = state.policy
        if self.count > policy.max_instances:
            return f"{self.count} instances pass max_instances ({policy.max_instances})"
        if self.dph > policy.max_dph + ROUNDING:
            return f"${self.dph:.2f}/h passes max_dph (${policy.max_dph:.2f})"
        day = state.spent_24h + self.downloads + self.dph
        if self.count and day > policy.daily_budget + ROUNDING:
            return f"${day:.2f} for the last 24 hours and the next one passes daily_budget (${policy.daily_budget:.2f})"
        return None

    def strain(self, state: FleetState) -> str | None:
        """As `breach`, and also a size that the budget allows now but could not keep up."""
        if breach := self.breach(state):
            return breach
        if 25 * self.dph + state.bandwidth_24h + self.downloads > state.policy.daily_budget + ROUNDING:
            return f"${self.dph:.2f}/h is more than daily_budget (${state.policy.daily_budget:.2f}) can sustain"
        return None


def download_cost(offer: Offer) -> float:
    return DOWNLOAD_GB * offer.download_per_gb


def departures_left(state: FleetState, live: int) -> int:
    """How many more of the `live` workers may be sent away now."""
    if state.demand.idle_long:
        return live
    return max(0, max(1, (live + state.departures) // 5) - state.departures)


def backoff_until(state: FleetState) -> datetime | None:
    """When the next launch may be tried, if launches keep failing."""
    if state.failed_launches < LAUNCH_LOOP or not state.launch_tried_at:
        return None
    wait = min(FIRST_BACKOFF * (1 << min(state.failed_launches - LAUNCH_LOOP, 8)), LONGEST_BACKOFF)
    return until if (until := state.launch_tried_at + wait) > state.now else None
