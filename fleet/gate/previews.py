"""What an order would lead to, from our tables alone. Pages, the API and commands all show these sentences."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import floor
from typing import Any

import vast
from fleet import clock, snapshot
from fleet.machines import offers
from fleet.models import Instance
from fleet.rules import gate
from fleet.rules.lifecycle import Cause, Kind, Life, Phase
from fleet.rules.limits import Commitment
from fleet.rules.plan.planner import Plan, plan
from fleet.rules.state import SECOND_THOUGHTS, FleetState, InstanceState, Stance
from fleet.rules.steps import REMOVES, Step
from fleet.rules.words import counted, span

MOST_NAMED = 20
BLOCKING = (
    "A blocked machine is not rented. The plan stops our unpinned instances on it, "
    f"and destroys them once the block has stood for {span(SECOND_THOUGHTS)}."
)


@dataclass(frozen=True, slots=True)
class Alternative:
    """Changes to the policy that the operator may prefer."""

    changes: dict[str, Any]
    text: str


@dataclass(frozen=True, slots=True)
class Effect:
    sentences: list[str] = field(default_factory=list)
    instead: Alternative | None = None

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


def planned(state: FleetState) -> Plan:
    """The plan for this state, made with the offers that recent searches found."""
    return plan(state, offers.stored(state.policy, state.now) or None)


def subject(state: FleetState) -> str:
    """How a sentence on the plan's steps begins, in this mode."""
    if state.policy.paused or state.policy.mode == "observe":
        return f"The plan does nothing during {state.policy.standstill}. Otherwise it would"
    return "The plan will" if state.policy.mode == "auto" else "Once you approve what needs approval, the plan will"


def named(instances: Sequence[InstanceState | Instance]) -> str:
    ids = [(each.vast_id if isinstance(each, Instance) else each.id) or "one unconfirmed" for each in instances]
    return f"{counted(len(ids), 'instance')} ({', '.join(map(str, ids[:MOST_NAMED]))}{', …' * (len(ids) > MOST_NAMED)})"


def taken(made: Plan, kind: Kind) -> list[InstanceState]:
    return [step.instance for step in made.steps if step.kind == kind and step.instance]


def growth(state: FleetState) -> str:
    """What the plan adds to the fleet as it is in `state`."""
    return adding(state, planned(state))


def adding(state: FleetState, made: Plan) -> str:
    deeds = []
    if started := taken(made, Kind.START):
        deeds.append(f"start {named(started)}")
    if rented := [step.offer.dph for step in made.steps if step.offer]:
        deeds.append(f"rent {counted(len(rented), 'instance')}, at about ${sum(rented):.2f}/h")
    elif made.needs_offers:
        deeds.append("rent more, if it finds an offer")
    if deeds:
        return f"{subject(state)} {' and '.join(deeds)}."
    return f"The plan will start and rent nothing for now: {(made.obstacle or made.want.why).rstrip('.')}."


def once_stopped(state: FleetState, causes: dict[int, Cause]) -> FleetState:
    """The fleet as it would be with the instances of these keys parked."""
    instances = (
        replace(i, life=Life(Phase.STOPPED, state.now, live_at=i.life.live_at, cause=causes[i.key]), protected=False)
        if i.key in causes
        else i
        for i in state.instances
    )
    return replace(state, instances=tuple(instances))


def of_order(kind: Kind, vast_ids: Collection[int]) -> Effect:
    """The effect that an operator's stop, start, restart or destroy would have."""
    state = snapshot.load(clock.now())
    ours = {instance.id: instance for instance in state.instances if instance.id in vast_ids}
    steps = {vast_id: Step(kind, Cause.ASKED, "", ours.get(vast_id)) for vast_id in vast_ids}
    told = [text for vast_id, step in steps.items() for text in _refusal(step, f"instance {vast_id}", state)]
    chosen = list(ours.values())
    if kind not in REMOVES or not any(each.life.running for each in chosen):
        return Effect(told)
    return Effect([*told, *without(state, kind, chosen)], smaller(state, chosen))


def without(state: FleetState, kind: Kind, leaving: Sequence[InstanceState]) -> Iterator[str]:
    if kind == Kind.STOP:
        yield "What you park stays parked until you start it."
        state = once_stopped(state, {each.key: Cause.ORDERED for each in leaving})
    else:
        state = replace(state, instances=tuple(each for each in state.instances if each not in leaving))
    if not state.halt:
        yield growth(state)


def smaller(state: FleetState, leaving: Sequence[InstanceState]) -> Alternative | None:
    """The lower policy settings under which the plan would not replace the leaving instances."""
    rest, policy = [each for each in state.instances if each.life.running and each not in leaving], state.policy
    sizes = {"target_rate": floor(state.other_rate + state.rate_of(rest)), "min_instances": len(rest)}
    if not (lower := {name: size for name, size in sizes.items() if size < getattr(policy, name)}):
        return None
    words = " and ".join(f"{name} from {getattr(policy, name):g} to {size}" for name, size in lower.items())
    return Alternative(lower, f"Stay smaller, with no replacement: lower {words}.")


def of_stance(stance: Stance, machine_ids: Collection[int]) -> Effect:
    if stance != Stance.BLOCKED:
        return Effect()
    rented = Instance.objects.ours().present().filter(machine__in=machine_ids)
    pins = {True: ", which is pinned and stays", False: ""}
    return Effect([BLOCKING, *(f"We rent {each} on machine {each.machine_id}{pins[each.pinned]}." for each in rented)])


def of_rentals(chosen: Sequence[vast.Offer], state: FleetState) -> tuple[Effect, Commitment]:
    """The effect of renting these offers, and what we would then be paying for."""
    paying, told = Commitment.of(state), list[str]()
    for offer in chosen:
        paying = paying.launching(offer, state)
        told += _refusal(Step(Kind.LAUNCH, Cause.ASKED, "", offer=offer), f"offer {offer.id}", state)
    if not (breach := paying.breach(state)) and (strain := paying.strain(state)):
        told.append(f"It fits now, but {strain}.")
    elif breach and len(chosen) > 1:
        told.append(f"With all of them, {breach}. The gate will refuse those that do not fit.")
    return Effect(told), paying


def _refusal(step: Step, name: str, state: FleetState) -> Iterator[str]:
    if (verdict := gate.check(step, gate.Actor.OPERATOR, state)).ruling == gate.Ruling.REFUSE:
        yield f"The gate would refuse {name}. {verdict.text}"
