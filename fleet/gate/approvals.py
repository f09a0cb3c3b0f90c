"""Actions that wait for an operator's click."""

from datetime import datetime, timedelta

import vast
from fleet.clients import Outside
from fleet.gate.acting import Asker, NotWaiting, Request, act
from fleet.machines.chosen_offers import Choice, Dearer, look_up
from fleet.models import Action, Machine, Outcome, locked, policy_to_show
from fleet.operator.input_checks import Refused, checked
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import FITS, Cause, Kind
from fleet.rules.steps import ADDS
from fleet.signals import operator_spoke

WHY_LIMIT = 1000
LEFT_ALONE = timedelta(hours=24)


def approve(outside: Outside, action: Action, name: str) -> Action:
    """Judge the action again on fresh state. Raises NotWaiting, and VastError if its offer cannot be looked up."""
    now, offer = outside.clock.now(), None
    expire(now)
    action.refresh_from_db()
    if action.outcome != Outcome.AWAITING_APPROVAL:
        raise NotWaiting(f"Action {action.pk} is not waiting for approval: it is {action.ending}. {action.result}")
    if action.offer_id:
        try:
            offer = look_up(outside, Choice.of(vast.parse_offer(action.offer)))
        except Dearer as risen:
            return _ask_again(outside, action, risen, name, now)
        except Refused as gone:
            return _close(action, Outcome.FAILED, str(gone), name, now)
    request = Request(Kind(action.kind), action.reason, action.vast_id, offer, Cause(action.cause))
    return act(outside, request, Asker(Actor.OPERATOR, name), approving=action)


def reject(action: Action, name: str, why: str, now: datetime) -> Action:
    """Refuse a waiting action, and tell the agent why. Raises NotWaiting and Invalid."""
    why = checked(why, WHY_LIMIT, "reason", optional=True)
    with locked():
        result = f"Rejected by {name}. {why}".strip()
        if action.kind in ADDS and action.machine_id:
            until = (now + LEFT_ALONE).astimezone(policy_to_show().zone)
            Machine.objects.update_or_create(id=action.machine_id, defaults={"rejected_until": until})
            result += f" Machine {action.machine_id} is left alone until {until:%d %b %H:%M %Z}."
        _close(action, Outcome.REFUSED, result, name, now)
        operator_spoke.send(Action, text=why or "No reason given.", author=name, now=now, action=action)
    return action


def expire(now: datetime) -> None:
    for action in Action.waiting(now).exclude(instance=None).select_related("instance"):
        if action.instance and action.instance.phase not in FITS[Kind(action.kind)]:
            Action.withdraw(Action.waiting(now).filter(pk=action.pk), f"it is {action.instance.phase} by now", now)
    late = Action.objects.filter(outcome=Outcome.AWAITING_APPROVAL, expires_at__lte=now)
    late.update(outcome=Outcome.REFUSED, result="Nobody approved it in time.", offer=None, updated_at=now)


def _ask_again(outside: Outside, action: Action, risen: Dearer, name: str, now: datetime) -> Action:
    """Ask for approval of the risen price in a new action, so that a second click on the old one cannot accept it."""
    _close(action, Outcome.FAILED, str(risen), name, now)
    reason = f"{risen} At the old price, the reason was: {action.reason}"
    asker = Asker(Actor(action.actor), action.author, reasoning=action.reasoning, needs_approval=True)
    again = act(outside, Request(Kind.LAUNCH, reason, offer=risen.offer, cause=Cause(action.cause)), asker)
    waits = again.outcome == Outcome.AWAITING_APPROVAL
    action.result += f" Action {again.pk} asks again at that price." if waits else f" {again.verdict}"
    action.save(update_fields=["result"])
    return action


def _close(action: Action, outcome: Outcome, result: str, name: str, now: datetime) -> Action:
    waiting = Action.objects.filter(pk=action.pk, outcome=Outcome.AWAITING_APPROVAL)
    with locked():  # Without the lock, the gate could count a repeat and save the action back as waiting.
        if not waiting.update(outcome=outcome, result=result, decided_by=name, offer=None, updated_at=now):
            raise NotWaiting(f"Action {action.pk} is not waiting for approval.")
    action.refresh_from_db()
    return action
