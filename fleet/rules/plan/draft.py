"""The plan, and the draft that collects its steps."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fleet.rules.health import Health
from fleet.rules.lifecycle import Cause
from fleet.rules.limits import departures_left, last_one_needed
from fleet.rules.plan.want import Want
from fleet.rules.state import FleetState, InstanceState
from fleet.rules.steps import REMOVES, Step


@dataclass(slots=True)
class Plan:
    health: Health
    want: Want
    live_rate: float  # of healthy live workers, ours or not
    coming_rate: float  # of instances that are booting or being mended
    steps: list[Step] = field(default_factory=list)
    needs_offers: bool = False
    browsing: bool = False  # the plan needs no capacity, but a search might find a challenger
    contest: bool = False  # the plan would boot a challenger if an offer were good enough
    scouting: bool = False  # an instance that is added now is only a scout, sent to look at the market
    obstacle: str = ""  # why the plan stops short of the capacity that it wants

    def step_for(self, instance: InstanceState) -> Step | None:
        return next((step for step in self.steps if step.instance and step.instance.key == instance.key), None)


class Draft:
    """A plan being built. It takes at most one step per instance, and only steps that the gate would allow."""

    def __init__(self, state: FleetState, plan: Plan, counted: list[InstanceState]) -> None:
        self.state, self.plan, self._counted = state, plan, counted
        self.leaving: set[int] = set()
        self.live = {instance.key for instance in state.instances if state.may_be_live(instance)}
        self.departures_left = departures_left(state, len(self.live))

    def take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            assert step.instance
            if step.cause not in (Cause.LIMIT, Cause.STORAGE) and not self._allows(step, step.instance):
                continue
            if earlier := self.plan.step_for(step.instance):
                self.plan.steps.remove(earlier)
            self.plan.steps.append(step)
            if step.kind in REMOVES:
                self.leaving.add(step.instance.key)
                self.departures_left -= step.instance.key in self.live
                self.live.discard(step.instance.key)

    def counted(self) -> list[InstanceState]:
        """The instances that we count on for capacity, now or soon."""
        return [instance for instance in self._counted if instance.key not in self.leaving]

    def staying(self) -> list[InstanceState]:
        return [i for i in self.state.instances if not i.life.doomed and i.key not in self.leaving]

    def _allows(self, step: Step, instance: InstanceState) -> bool:
        if instance.key in self.leaving or not instance.id or instance.protected:
            return False
        if step.kind not in REMOVES:
            return True
        if instance.pinned:
            return False
        if instance.key not in self.live or step.cause in (Cause.HOLD, Cause.LOSS):
            return True
        last = last_one_needed(self.state, len(self.live)) and instance.key not in self.plan.health.faults
        return self.departures_left > 0 and not last
