"""What an operator can do in a click: set the mode, pause, decide on an action."""

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from fleet import clock
from fleet.access.auth import who
from fleet.clients import connect
from fleet.gate import approvals, orders, policy_changes
from fleet.models import Action
from fleet.operator.input_checks import Refused
from fleet.rules.policy import Policy
from fleet.views import asking
from fleet.views.replies import Receipt, change


@change
def mode(request: HttpRequest) -> str:
    policy, effect = _set(request, "mode")
    return f"The mode is now {policy.mode}. {effect}".strip()


@change
def pause(request: HttpRequest) -> str:
    policy, effect = _set(request, "paused")
    return "Paused. Rentals go on billing." if policy.paused else f"Resumed. {effect}".strip()


def _set(request: HttpRequest, name: str) -> tuple[Policy, str]:
    policy = policy_changes.change({name: request.POST.get(name, "")}, who(request).name)
    return policy, policy_changes.preview({}).effect.text


@change
def approve(request: HttpRequest, action_id: int) -> Receipt:
    action = orders.approve(connect(), get_object_or_404(Action, pk=action_id), who(request).name)
    text, done = asking.receipt(orders.Answer.of(action))
    if action.outcome in orders.NOT_TAKEN:
        raise Refused(f"Approved, but not done. {text}")
    return Receipt(f"Approved: {action} is {action.ending}." + f" {text}" * (not done), done)


@change
def reject(request: HttpRequest, action_id: int) -> str:
    action = get_object_or_404(Action, pk=action_id)
    return approvals.reject(action, who(request).name, request.POST.get("reason", ""), clock.now()).result
