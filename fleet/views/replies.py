"""How pages answer HTMX. A change gets one line of plain text, which proofherd.js shows; then the page refreshes."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from django.contrib.auth.decorators import login_required
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from fleet.gate.problems import PROBLEMS, http_status
from fleet.views.access import View, operator_required

PER_PAGE = 25


class Receipt(NamedTuple):
    text: str
    done: bool = True  # False shows the text as a warning, which stays until it is dismissed.


def said(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(text, status=status, content_type="text/plain; charset=utf-8")


def reading(view: View) -> View:
    return never_cache(login_required(require_safe(view)))


def change(view: Callable[..., str | Receipt]) -> View:
    """For an operator's POST that returns its receipt, or raises its refusal."""

    @wraps(view)
    def answered(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            result = view(request, **kwargs)
        except PROBLEMS as error:
            # Never 5xx, which the page takes for our own server being down.
            return said(str(error), 422 if http_status(error) == 422 else 409)
        text, done = Receipt(result) if isinstance(result, str) else result
        reply = said(text)
        reply["Receipt-Tone"] = "success" if done else "warning"
        return reply

    return operator_required(answered)


def page_of(request: HttpRequest, rows: Any, size: int = PER_PAGE) -> "Page[Any]":
    return Paginator(rows, size).get_page(request.GET.get("page"))
