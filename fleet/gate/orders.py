"""What an operator asks of the fleet, from a page or through the API."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import vast
from fleet import clock, snapshot
from fleet.clients import Outside
from fleet.gate import approvals, pins, policy_changes, previews
from fleet.gate.acting import REASON_LIMIT, Asker, Request, act
from fleet.machines import stances
from fleet.machines.chosen_offers import Choice, look_up
from fleet.models import Action, Instance, Machine, Outcome, locked
from fleet.operator.input_checks import to_come
from fleet.operator.logs import clean
from fleet.rules.gate import LAST_BINDING_RULE, Actor
from fleet.rules.lifecycle import ENDED, RUNNING, AskedToLeave, Cause, Kind, Phase
from fleet.rules.limits import Commitment
from fleet.rules.plan.planner import plan
from fleet.rules.state import Stance
from fleet.rules.steps import ADDS, REMOVES, Step
from fleet.sync import adoption

logger = logging.getLogger(__name__)

NOT_TAKEN = (Outcome.REFUSED, Outcome.FAILED)
DID = {Kind.STOP: "parked", Kind.START: "started", Kind.RESTART: "restarted", Kind.DESTROY: "killed"}
# For each order: its button, and what the operator should know before confirming.
ORDERS = {
    Kind.STOP: ("Drain and park", "It finishes its proofs and stops. Its disk bills, and others may take its GPU."),
    Kind.START: ("Start", "It bills in full again, if its GPU is still free."),
    Kind.RESTART: ("Restart", "Its container is rebooted. Proofs under way are lost; its downloads are kept."),
    Kind.DESTROY: ("Destroy", "It finishes its proofs, and is then deleted with its disk. This cannot be undone."),
}


@dataclass(frozen=True, slots=True)
class Prospects:
    """What the plan and the limits will do to an operator's rental, so that it is never removed without a warning."""

    instance: Instance
    step: Step | None
    message: str
    over_limit: str | None


@dataclass(frozen=True, slots=True)
class Answer:
    """What came of an order."""

    text: str
    outcome: str = Outcome.DONE
    action: Action | None = None
    held: Prospects | None = None  # the prospects of the instance that the order rented or started

    @classmethod
    def of(cls, action: Action) -> "Answer":
        text, held = action.result or action.verdict, None
        if action.outcome == Outcome.DRAINING and not action.result:
            text = "It takes no new work, and stops once its proofs are finished."
        if action.outcome not in NOT_TAKEN:
            if action.kind == Kind.DESTROY and action.outcome != Outcome.DONE:
                text = f"It is not gone yet ({action.ending}), and still bills. {text}"
            if action.kind in ADDS and action.instance_id:
                held = prospects(action.instance_id, action.result)
        return cls(held.message if held else text, action.outcome, action, held)

    @property
    def overridable(self) -> bool:
        return self.outcome == Outcome.REFUSED and ((self.action and self.action.rule) or 0) > LAST_BINDING_RULE


@dataclass(frozen=True, slots=True)
class Word:
    """Who gives an order, and on what terms."""

    author: str
    reason: str = ""
    override: bool = False
    seen: int | None = None  # the id of the latest action when the page was shown, so that a reload does not act twice
    pinned: bool = False
    stay_smaller: bool = False  # lower the policy's size, so that the instance that leaves is not replaced

    def act(self, outside: Outside, request: Request) -> Action:
        request = replace(request, reason=clean(self.reason, REASON_LIMIT) or request.reason, pinned=self.pinned)
        return act(outside, request, Asker(Actor.OPERATOR, self.author, override=self.override))

    def acted_on(self, **same: Any) -> Action | None:
        later = Action.objects.filter(id__gt=self.seen or 0, actor=Actor.OPERATOR, **same)
        return None if self.seen is None else later.exclude(outcome=Outcome.REFUSED).first()


def deploy(outside: Outside, choice: Choice, word: Word, disk_gb: int = 0, min_rate: float = 0) -> Answer:
    """Rent the offer that the operator chose. Raises what `look_up` does."""
    # An earlier click may have rented the offer under a new id, so match by machine and number of GPUs.
    same = {"instance__num_gpus": choice.num_gpus} if choice.num_gpus else {}
    if action := word.acted_on(kind=Kind.LAUNCH, machine_id=choice.machine_id, **same):
        return Answer.of(action)
    launch = Request(Kind.LAUNCH, "An operator deployed it.", offer=look_up(outside, choice, disk_gb))
    return Answer.of(word.act(outside, replace(launch, disk_gb=disk_gb or None, min_rate=max(0, min_rate))))


def change(outside: Outside, kind: Kind, vast_id: int, word: Word) -> Answer:
    """Stop, start, restart or destroy an instance."""
    action = word.acted_on(kind=kind, vast_id=vast_id)
    if not action and kind == Kind.DESTROY and _condemn_if_ended(vast_id, word):
        return Answer("It is already gone.")
    if action:
        return Answer.of(action)
    ran = Instance.objects.filter(vast_id=vast_id, phase__in=RUNNING).exists()
    answer = Answer.of(word.act(outside, Request(kind, f"An operator {DID[kind]} it.", vast_id)))
    if kind not in REMOVES or answer.outcome in NOT_TAKEN or not ran:
        return answer
    return replace(answer, text=" ".join([answer.text, *_afterwards(kind, vast_id, word)]))


def _condemn_if_ended(vast_id: int, word: Word) -> bool:
    """Return whether the instance has ended. If it is only presumed gone, mark it to be destroyed if it turns up."""
    with locked():
        now, instance = clock.now(), Instance.objects.ours().filter(vast_id=vast_id, phase__in=ENDED).first()
        if instance and instance.phase == Phase.GONE and instance.life.was != Phase.DESTROYING:
            instance.advance(AskedToLeave(Kind.DESTROY, Cause.ORDERED), now)
            instance.save()
            asked = {"kind": Kind.DESTROY, "actor": Actor.OPERATOR, "author": word.author, "cause": Cause.ASKED}
            target = {"vast_id": vast_id, "machine_id": instance.machine_id}
            ending = {"outcome": Outcome.DONE, "reason": "An operator killed it.", "result": "It was already gone."}
            instance.actions.create(created_at=now, updated_at=now, **asked, **target, **ending)
    return bool(instance)


def _afterwards(kind: Kind, vast_id: int, word: Word) -> Iterator[str]:
    state = snapshot.load(clock.now())
    leaving = [instance for instance in state.instances if instance.id == vast_id]
    if word.stay_smaller and (smaller := previews.smaller(state, leaving)):
        state = replace(state, policy=policy_changes.change(smaller.changes, word.author))
        yield f"The policy now has {' and '.join(f'{name}={size}' for name, size in smaller.changes.items())}."
    yield from previews.without(state, kind, leaving)


def approve(outside: Outside, action: Action, author: str) -> Action:
    try:
        return approvals.approve(outside, action, author)
    except vast.VastError as error:
        raise vast.VastError(f"It still waits, since its offer could not be looked up. {error}") from None


def pin(instance: Instance, pinned: bool, author: str) -> str:
    pins.set_pinned(instance, pinned, author, clock.now())
    return "It is pinned: only a money limit or a halt can stop it." if pinned else "It is not pinned."


def set_stance(machine_id: int, stance: Stance, reason: str, author: str, until: datetime | None = None) -> Machine:
    end = to_come(until, now := clock.now())
    return stances.set_stance(machine_id, stance, reason, now, author=author, by_operator=True, expires_at=end)


def adopt(outside: Outside, vast_id: int, address: str, author: str, *, pinned: bool) -> tuple[Prospects, int]:
    """Return the rental's prospects, and how many past attempts were counted. Raises what `adoption.adopt` does."""
    adopted = adoption.adopt(outside, vast_id, address, pin=pinned)
    mapped = adopted.instance.curio_address
    message = f"It is ours, and mapped to {mapped}." if mapped else "It is ours, and pinned until it is mapped."
    logger.info("%s adopted %s. %s", author, adopted.instance, message)
    return prospects(adopted.instance.pk, message), adopted.past_attempts


def prospects(key: int, message: str) -> Prospects:
    instance, state = Instance.objects.get(pk=key), snapshot.load(clock.now())
    if breach := Commitment.of(state).breach(state):
        message += f" Now {breach}: raise that limit, or the instances of worst value will be stopped."
    step = next((step for step in plan(state).steps if step.instance and step.instance.key == key), None)
    if step:
        message += f" {previews.subject(state)} {step.kind} it: {step.reason}"
    if not instance.pinned:
        message += " It is not pinned, so it stays only while the plan has a use for it."
    return Prospects(instance, step, message.strip(), breach)
