"""What an operator asks of the fleet, from a page or through the API."""

import logging
from dataclasses import dataclass, replace

import vast
from fleet import clock, snapshot
from fleet.clients import Outside
from fleet.gate.acting import REASON_LIMIT, Asker, Request, act
from fleet.models import Action, Instance, Outcome
from fleet.operator.logs import clean
from fleet.rules.gate import LAST_BINDING_RULE
from fleet.rules.lifecycle import ENDED, Kind
from fleet.rules.limits import Commitment
from fleet.rules.plan.planner import plan
from fleet.rules.steps import Step
from fleet.sync import adoption

logger = logging.getLogger(__name__)

NOT_TAKEN = (Outcome.REFUSED, Outcome.FAILED)
DID = {Kind.STOP: "parked", Kind.START: "started", Kind.RESTART: "restarted", Kind.DESTROY: "killed"}


@dataclass(frozen=True, slots=True)
class Prospects:
    """So that the plan never takes away an operator's rental without a warning."""

    instance: Instance
    step: Step | None
    message: str
    over_limit: str | None


def deploy(
    outside: Outside,
    offer: vast.Offer,
    asker: Asker,
    reason: str = "",
    *,
    pinned: bool = False,
    disk_gb: int = 0,
    min_rate: float = 0,
) -> Action:
    reason = clean(reason, REASON_LIMIT) or "An operator deployed it."
    launch = Request(Kind.LAUNCH, reason, offer=offer, disk_gb=disk_gb or None, min_rate=max(0, min_rate))
    return act(outside, replace(launch, pinned=pinned), asker)


def change(outside: Outside, kind: Kind, vast_id: int, asker: Asker, reason: str = "") -> Action | None:
    """Stop, start, restart or destroy it. None if it is to be destroyed and is already gone."""
    if kind == Kind.DESTROY and Instance.objects.ours().filter(vast_id=vast_id, phase__in=ENDED).exists():
        return None
    return act(outside, Request(kind, clean(reason, REASON_LIMIT) or f"An operator {DID[kind]} it.", vast_id), asker)


def adopt(outside: Outside, vast_id: int, address: str, author: str, *, pinned: bool) -> tuple[Prospects, int]:
    """Also returns how many past attempts were counted. Raises what `adoption.adopt` does."""
    adopted = adoption.adopt(outside, vast_id, address, pin=pinned)
    mapped = adopted.instance.curio_address
    message = f"It is ours, and mapped to {mapped}." if mapped else "It is ours, and pinned until it is mapped."
    logger.info("%s adopted %s. %s", author, adopted.instance, message)
    return prospects(adopted.instance.pk, message), adopted.past_attempts


def overridable(action: Action) -> bool:
    return action.outcome == Outcome.REFUSED and (action.rule or 0) > LAST_BINDING_RULE


def result_of(action: Action) -> str:
    if action.outcome == Outcome.REFUSED:
        return action.verdict
    if action.kind == Kind.DESTROY and action.outcome not in (Outcome.DONE, Outcome.FAILED):
        return f"It is not gone yet ({action.outcome}), and still bills. {action.result}".strip()
    return action.result


def prospects(key: int, message: str) -> Prospects:
    instance, state = Instance.objects.get(pk=key), snapshot.load(clock.now())
    if breach := Commitment.of(state).breach(state):
        message += f" Now {breach}: raise that limit, or the instances of worst value will be stopped."
    step = next((step for step in plan(state).steps if step.instance and step.instance.key == key), None)
    if step:
        acts = state.policy.mode == "auto" and not state.policy.paused
        message += f" The plan {'will' if acts else 'would, in mode auto and unpaused,'} {step.kind} it: {step.reason}"
    if not instance.pinned:
        message += " It is not pinned, so it stays only while the plan has a use for it."
    return Prospects(instance, step, message.strip(), breach)
