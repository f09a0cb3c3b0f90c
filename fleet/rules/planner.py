"""What the rules would do now, each step with its reason."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from fleet.rules import repair
from fleet.rules.demand import DemandState
from fleet.rules.health import Health, assess
from fleet.rules.limits import LAUNCH_LOOP, Commitment, backoff_until, departures_left
from fleet.rules.ranking import rank
from fleet.rules.sizing import Want, want
from fleet.rules.state import RUNNING, FleetState, InstanceState, Phase, Stance
from fleet.rules.steps import REMOVES, Cause, Kind, Step
from fleet.rules.words import per_thousand
from vast import Offer

# Rates wobble. Between these shares of the wanted capacity, leave the fleet alone.
GROW_BELOW, SHRINK_ABOVE = 0.98, 1.03
KEEP_STOPPED = timedelta(hours=24)


@dataclass(slots=True)
class Plan:
    health: Health
    want: Want
    live_rate: float  # of healthy live workers, ours or not
    coming_rate: float  # booting, or being mended
    steps: list[Step] = field(default_factory=list)
    needs_offers: bool = False
    obstacle: str = ""  # why it stops short of what it wants

    def step_for(self, instance: InstanceState) -> Step | None:
        return next((step for step in self.steps if step.instance and step.instance.key == instance.key), None)


def plan(state: FleetState, offers: Iterable[Offer] | None = None) -> Plan:
    """Without `offers` it launches nothing, and says whether a search is worth its quota."""
    health = assess(state)
    counted = [i for i in state.instances if i.phase in RUNNING and not repair.past_mending(i, state, health)]
    live = [i for i in counted if i.is_live(state.now) and i.key not in health.faults]
    live_rate = state.other_rate + _rate(live, state)
    result = Plan(health, want(state, live_rate), live_rate, _rate(counted, state) - _rate(live, state))
    if state.listing_error:
        result.obstacle = f"Vast.ai's list of instances cannot be read: {state.listing_error}"
        return result

    draft = _Draft(state, result)
    draft.take(repair.holds(state, health))
    draft.take(repair.repairs(state, health))
    draft.take(repair.shedding(state, health, draft.staying()))
    draft.take(_releases(draft, counted))
    _Growth(draft, counted, offers).run()
    draft.take(_expired(draft))
    return result


def _rate(instances: Iterable[InstanceState], state: FleetState) -> float:
    return sum(state.rate(instance.config) for instance in instances)


class _Draft:
    """A plan in the making. It takes at most one step per instance, and only steps that the gate would allow."""

    def __init__(self, state: FleetState, result: Plan) -> None:
        self.state, self.plan = state, result
        self.leaving: set[int] = set()
        self.live = {instance.key for instance in state.instances if instance.is_live(state.now)}
        self.departures_left = departures_left(state, len(self.live))

    def take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            assert step.instance
            if step.cause != Cause.LIMIT and not self._allows(step, step.instance):
                continue
            if earlier := self.plan.step_for(step.instance):
                self.plan.steps.remove(earlier)
            self.plan.steps.append(step)
            if step.kind in REMOVES:
                self.leaving.add(step.instance.key)
                self.departures_left -= step.instance.key in self.live
                self.live.discard(step.instance.key)

    def _allows(self, step: Step, instance: InstanceState) -> bool:
        if instance.key in self.leaving or not instance.id or instance.protected:
            return False
        if step.kind not in REMOVES:
            return True
        if instance.pinned:
            return False
        if instance.key not in self.live or step.cause == Cause.HOLD:
            return True
        last = len(self.live) == 1 and self.state.demand.waiting and instance.key not in self.plan.health.faults
        return self.departures_left > 0 and not last

    def staying(self) -> list[InstanceState]:
        going = (Phase.DRAINING, Phase.DESTROYING)
        return [i for i in self.state.instances if i.phase not in going and i.key not in self.leaving]


def _releases(draft: _Draft, counted: list[InstanceState]) -> Iterator[Step]:
    """Let go of the dearest instances for as long as the rest suffice."""
    state, wanted, health = draft.state, draft.plan.want, draft.plan.health
    for instance in counted:
        if state.stance(instance.config.machine_id) == Stance.BLOCKED:
            yield Step(Kind.DESTROY, Cause.BLOCKED, "Its machine is blocked.", instance)
    if not wanted.shrink or (health.outage and not state.demand.idle_long):
        return

    def sound(instance: InstanceState) -> bool:
        return instance.is_live(state.now) and instance.key not in health.faults

    def keep_rank(instance: InstanceState) -> tuple[bool, bool, float]:
        # The intake task ignores a cordon, and killing it stalls the whole cluster for a quarter of an hour.
        return state.demand.idle_long and not sound(instance), not instance.intake, state.running_cost(instance)

    for instance in sorted(counted, key=keep_rank, reverse=True):
        rest = [i for i in counted if i is not instance and i.key not in draft.leaving]
        # What still boots may never work, so it justifies releasing only others that boot.
        rest_rate = state.other_rate + _rate(filter(sound, rest) if sound(instance) else rest, state)
        if len(rest) < state.policy.min_instances or rest_rate < SHRINK_ABOVE * wanted.rate:
            continue
        if state.demand.idle_long:
            yield Step(Kind.DESTROY, Cause.IDLE, f"{wanted.why}.", instance)
        elif sound(instance):
            reason = (
                f"The others give {rest_rate:.0f} proofs/h where {wanted.rate:.0f} are wanted, "
                f"and this one costs {per_thousand(state.running_cost(instance))}."
            )
            yield Step(Kind.DESTROY, Cause.SURPLUS, reason, instance)


def _expired(draft: _Draft) -> Iterator[Step]:
    state = draft.state
    for instance in state.instances:
        stale = instance.phase == Phase.STOPPED and state.now - instance.phase_since >= KEEP_STOPPED
        if stale and not draft.plan.step_for(instance):
            yield Step(Kind.DESTROY, Cause.IDLE, "It has been stopped for a day, and its disk still bills.", instance)


class _Growth:
    """Adds capacity: a stopped instance if there is one, else the best offer that the limits leave room for."""

    def __init__(self, draft: _Draft, counted: list[InstanceState], offers: Iterable[Offer] | None) -> None:
        self.state, self.plan, self.offers = draft.state, draft.plan, offers
        state = self.state
        configs = [i.config for i in counted if i.key not in draft.leaving] + [config for config, _ in state.awaiting]
        self.count = len(configs)
        self.rate = state.other_rate + sum(map(state.rate, configs))
        self.stopped = [i for i in draft.staying() if i.phase == Phase.STOPPED and not i.pinned]
        paying = Commitment.of(state.instances)
        self.paying = Commitment(paying.count + len(state.awaiting), paying.dph + sum(d for _, d in state.awaiting))
        self.added = 0

    def need(self) -> tuple[Cause, str] | None:
        state, wanted = self.state, self.plan.want
        if state.demand.state == DemandState.UNKNOWN:
            return None
        if self.plan.health.outage:
            due = not self.added and repair.probe_due(state)
            return (Cause.PROBE, "A probe will show whether a fresh worker can prove") if due else None
        if wanted.grow and self.rate < wanted.rate * (1 if self.added else GROW_BELOW):
            return Cause.DEMAND, f"{wanted.why}, and {self.rate:.0f} of {wanted.rate:.0f} proofs/h are covered"
        if self.count < state.policy.min_instances:
            return Cause.MINIMUM, f"min_instances is {state.policy.min_instances}"
        every = timedelta(hours=state.policy.scout_hours)
        due = not state.market_seen_at or state.now - state.market_seen_at >= every
        if state.demand.market_unseen and not self.count and every and due:
            return Cause.SCOUT, "Only a live worker can see the proof market, so this one goes to look"
        return None

    def run(self) -> None:
        if not self.need():
            return
        state = self.state
        if until := backoff_until(state):
            self.plan.obstacle = f"{state.failed_launches} launches in a row failed; the next is at {until:%H:%M} UTC"
            return
        self._start_stopped()
        if self.need() and not state.policy.image:
            self.plan.obstacle = "no worker image is set (policy image)"
        elif self.need():
            self._launch()

    def _add(self, step: Step, rate: float, paying: Commitment) -> None:
        self.plan.steps.append(step)
        self.rate, self.count, self.added, self.paying = self.rate + rate, self.count + 1, self.added + 1, paying

    def _start_stopped(self) -> None:
        state = self.state
        for instance in sorted(self.stopped, key=state.running_cost):
            paying = self.paying.starting(instance)
            asked = any(config == instance.config for config, _ in state.awaiting)
            blocked = state.stance(instance.config.machine_id) == Stance.BLOCKED
            # One that has failed as a probe, or never proved, would say nothing about the outage.
            doubtful = self.plan.health.outage and (instance.resumed or not instance.proved_at)
            if (need := self.need()) and not (asked or blocked or doubtful or paying.strain(state)):
                reason = f"{need[1]}. Its downloads are in place, so it works within minutes."
                self._add(Step(Kind.START, need[0], reason, instance), state.rate(instance.config), paying)

    def _launch(self) -> None:
        state = self.state
        if full := Commitment(self.paying.count + 1, self.paying.dph + 0.01).strain(state):
            self.plan.obstacle = f"with one more, {full}"
            return
        self.plan.needs_offers = True
        if self.offers is None:
            return
        # A machine's offers overlap, and one whose create is unclear may be rented already.
        taken = {i.config.machine_id for i in state.instances} | {config.machine_id for config, _ in state.awaiting}
        obstacle = "no other offer matches offer_filter and is fit to rent"
        for candidate in rank(self.offers, state):
            need = self.need()
            if not need or candidate.objection or (self.added and state.failed_launches >= LAUNCH_LOOP):
                break
            if candidate.config.machine_id in taken:
                continue
            paying = self.paying.launching(candidate.offer)
            if strain := paying.strain(state):
                obstacle = f"with one more, {strain}"
                continue
            taken.add(candidate.config.machine_id)
            reason = f"{need[1]}. Best value: {candidate.describe(state)}."
            self._add(Step(Kind.LAUNCH, need[0], reason, offer=candidate.offer), candidate.rate, paying)
        if self.need() and state.failed_launches < LAUNCH_LOOP:
            self.plan.obstacle = obstacle
