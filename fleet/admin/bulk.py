"""Actions on many rows. The list's view opens no transaction, so they may call Vast.ai."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.text import capfirst

from fleet.admin.base import ModelAdmin
from fleet.gate import orders
from fleet.gate.acting import REASON_LIMIT
from fleet.gate.previews import Effect
from fleet.gate.problems import PROBLEMS, http_status
from fleet.models import Outcome
from fleet.operator.input_checks import LARGEST_ID
from fleet.rules.words import counted
from fleet.views import asking

MOST_ROWS, MOST_ORDERS = 200, 25  # An order waits for Vast.ai.
# Does it to one row, given the operator's name and what they typed. It returns a receipt, or the gate's answer.
Deed = Callable[[Any, str, dict[str, Any]], str | orders.Answer]


class Question(forms.Form):
    seen = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=LARGEST_ID)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.fields.values():
            field.widget.attrs.pop("maxlength", None)  # A browser would cut a long paste without a word.


class Why(Question):
    reason = forms.CharField(required=False, max_length=REASON_LIMIT, widget=forms.Textarea({"rows": 2}))


class Order(Why):
    override = forms.BooleanField(required=False, widget=forms.HiddenInput)
    stay_smaller = forms.BooleanField(required=False, widget=forms.HiddenInput)


def bulk(
    name: str,
    label: str,
    deed: Deed,
    question: type[Question] | None = None,
    warning: str = "",
    *,
    gated: bool = False,
    together: bool = False,
    describe: Callable[[Any], str] = str,
    preview: Callable[[list[Any]], Effect] = lambda rows: Effect(),
) -> Any:
    """An action for operators. With a `question` it asks first, and then reports on each row.

    With `together`, the deed is done once, to the list of the rows.
    """
    most = MOST_ORDERS if gated else MOST_ROWS

    def action(page: ModelAdmin, request: HttpRequest, chosen: QuerySet[Any]) -> HttpResponse | None:
        rows = list(chosen[: most + 1])
        if len(rows) > most:
            messages.error(request, f"Choose at most {most} at a time. Nothing was done.")
            return None
        ticked = set(request.POST.getlist("_selected_action"))
        if (missed := len(ticked - {str(row.pk) for row in rows})) > 0:
            messages.warning(
                request, f"{missed} of the ticked rows left this list after it was drawn, so nothing is done to them."
            )
        context = {
            **page.admin_site.each_context(request),
            **{"title": label, "opts": page.opts, "action": name, "warning": warning},
            "filters": request.POST.get("filters", request.GET.urlencode()),
        }
        typed: dict[str, Any] = {}
        if question:
            form = question(request.POST if "seen" in request.POST else None, initial={"seen": asking.latest_action()})
            if not form.is_valid():
                listed, effect = [(row.pk, describe(row)) for row in rows], preview(rows)
                if effect.instead:
                    form.fields["stay_smaller"] = forms.BooleanField(required=False, help_text=effect.instead.text)
                return render(request, "admin/ask.html", context | {"form": form, "rows": listed, "effect": effect})
            typed = form.cleaned_data
        alone: AbstractContextManager[None] = asking.one_at_a_time() if gated else nullcontext()
        try:
            with alone:
                lots = [rows] if together else rows
                done = [_do(page, request, lot, label, deed, typed) for lot in lots if lot]
        except PROBLEMS as error:
            messages.error(request, str(error))
            return None
        if not question:
            for row in done:
                level = messages.SUCCESS if row.answer.outcome == Outcome.DONE else messages.ERROR
                messages.add_message(request, level, f"{capfirst(row.subject)}: {row.text}")
            return None
        return render(request, "admin/verdicts.html", context | asking.verdicts(done) | {"typed": typed})

    action.__name__ = name
    return admin.action(action, description=f"{label}…" if question else label, permissions=["change"])


def _do(page: ModelAdmin, request: HttpRequest, lot: Any, label: str, deed: Deed, typed: dict[str, Any]) -> asking.Row:
    """`lot` is one row, or a list of rows."""
    rows = lot if isinstance(lot, list) else [lot]
    subject = counted(len(rows), str(page.opts.verbose_name)) if rows is lot else str(lot)
    try:
        said = deed(lot, request.user.get_username(), typed)
    except PROBLEMS as error:
        outcome = Outcome.FAILED if http_status(error) >= HTTPStatus.INTERNAL_SERVER_ERROR else Outcome.REFUSED
        return asking.Row(subject, orders.Answer(str(error), outcome), rows[0].pk)
    answer = orders.Answer(said) if isinstance(said, str) else said
    for row in rows:
        page.log_change(request, row, f"{label}: {answer.outcome}.")
    return asking.Row(subject, answer, rows[0].pk)
