"""What the pages that go through the gate share: who asks, asking only once, and the page of verdicts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.db.models import Max
from django.http import HttpRequest

from fleet.gate import orders
from fleet.gate.acting import REASON_LIMIT
from fleet.leases import lease
from fleet.models import Action, Outcome
from fleet.operator.input_checks import LARGEST_ID, Invalid, Refused, checked
from fleet.rules.lifecycle import Kind
from fleet.views.replies import Receipt

MOST_DAYS = 3650


class Confirmation(forms.Form):
    seen = forms.IntegerField(min_value=0, max_value=LARGEST_ID)  # the latest action when the operator was asked
    reason = forms.CharField(required=False, max_length=REASON_LIMIT)
    override = forms.BooleanField(required=False)
    pinned = forms.BooleanField(required=False)
    stay_smaller = forms.BooleanField(required=False)


class Lasting(forms.Form):
    days = forms.FloatField(required=False, min_value=0.01, max_value=MOST_DAYS)


@dataclass(frozen=True, slots=True)
class Row:
    """One line of a page of verdicts."""

    subject: str
    answer: orders.Answer
    key: object = ""  # how the form names it, to ask again

    @property
    def text(self) -> str:
        return receipt(self.answer).text


def receipt(answer: orders.Answer) -> Receipt:
    """Only an order that was carried out counts as done. The answer to a destroy already says if it is not."""
    action, text = answer.action, answer.text
    if action and action.outcome == Outcome.UNCONFIRMED and action.kind != Kind.DESTROY:
        text = f"Vast.ai has not confirmed the {action.kind}. {text}"
    return Receipt(text, answer.outcome == Outcome.DONE)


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


def word(request: HttpRequest) -> orders.Word:
    """Raises Invalid."""
    return orders.Word(request.user.get_username(), **cleaned(Confirmation(request.POST)))


def latest_action() -> int:
    latest: int = Action.objects.aggregate(latest=Max("id", default=0))["latest"]
    return latest


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """With `Word.seen`, this keeps a double click or a reload from acting twice. Raises Refused."""
    with lease("console") as held:
        if not held:
            raise Refused("An earlier order is still being carried out, so this one was not. See Activity.")
        yield


def verdicts(rows: list[Row]) -> dict[str, Any]:
    return {"rows": rows, "overridable": [row for row in rows if row.answer.overridable], "seen": latest_action()}
