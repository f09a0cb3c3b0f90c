"""What the pages that go through the gate share: who asks, asking only once, and the page of verdicts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.core.exceptions import ImproperlyConfigured
from django.db.models import Max
from django.http import HttpRequest

import curio
import vast
from fleet.gate import Asker, orders
from fleet.gate.acting import REASON_LIMIT
from fleet.leases import lease
from fleet.models import Action, Outcome
from fleet.operator.input_checks import LARGEST_ID, Invalid, Refused, checked
from fleet.rules.gate import Actor
from fleet.rules.steps import ADDS

# Each has a message that is fit to show.
PROBLEMS = (Refused, vast.VastError, curio.CurioError, ImproperlyConfigured)
MOST_DAYS = 3650


class Confirmation(forms.Form):
    seen = forms.IntegerField(min_value=0, max_value=LARGEST_ID)  # the latest action when the operator was asked
    reason = forms.CharField(required=False, max_length=REASON_LIMIT)
    override = forms.BooleanField(required=False)
    pinned = forms.BooleanField(required=False)


class Lasting(forms.Form):
    days = forms.FloatField(required=False, min_value=0.01, max_value=MOST_DAYS)


@dataclass(frozen=True, slots=True)
class Answer:
    subject: str
    text: str
    action: Action | None = None
    choice: str = ""  # how the form names it, to ask again

    @classmethod
    def of(cls, action: Action, choice: str = "") -> "Answer":
        text = orders.result_of(action)
        if action.outcome == Outcome.DRAINING and not text:
            text = "It takes no new work, and stops once its proofs are finished."
        if action.kind in ADDS and action.instance_id and action.outcome not in orders.NOT_TAKEN:
            text = orders.prospects(action.instance_id, text).message
        return cls(action.target.capitalize(), text, action, choice)


def cleaned(form: forms.Form) -> dict[str, Any]:
    """Raises Invalid."""
    if not form.is_valid():
        raise Invalid(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
    return form.cleaned_data


def expiry(request: HttpRequest, now: datetime) -> datetime | None:
    """From the form's `days`. Raises Invalid."""
    days = cleaned(Lasting(request.POST))["days"]
    return now + timedelta(days=days) if days else None


def reason_error(request: HttpRequest) -> str:
    """Why the reason cannot be kept. The question is then asked again, with what was typed."""
    try:
        checked(request.POST.get("reason", "").strip(), REASON_LIMIT, "reason", optional=True)
    except Invalid as error:
        return str(error)
    return ""


def asker(request: HttpRequest, confirmed: dict[str, Any]) -> Asker:
    return Asker(Actor.OPERATOR, request.user.get_username(), override=confirmed["override"])


def latest_action() -> int:
    latest: int = Action.objects.aggregate(latest=Max("id", default=0))["latest"]
    return latest


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """With `since`, this keeps a double click or a reload from acting twice. Raises Refused."""
    with lease("console") as held:
        if not held:
            raise Refused("An earlier order is still being carried out, so this one was not. See Activity.")
        yield


def since(confirmed: dict[str, Any], **same: Any) -> Action | None:
    """The same order, if it has passed the gate since the operator was asked."""
    later = Action.objects.filter(id__gt=confirmed["seen"], actor=Actor.OPERATOR, **same)
    return later.exclude(outcome=Outcome.REFUSED).first()


def verdicts(answers: list[Answer], confirmed: dict[str, Any]) -> dict[str, Any]:
    refused = [answer for answer in answers if answer.action and orders.overridable(answer.action)]
    return {"answers": answers, "overridable": refused, "confirmed": confirmed, "seen": latest_action()}
