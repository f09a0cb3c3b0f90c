"""A page's form may get a question in place of a receipt. The question is shown inside the form, beside the text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django_htmx.http import reswap, retarget

from fleet.views.access import View
from fleet.views.replies import Receipt, change


@dataclass
class Ask(Exception):
    """Nothing was saved, because the operator must decide something first."""

    question: str
    versions: Sequence[tuple[str, str]] = ()  # Each has a heading and a text.
    answers: Sequence[tuple[int, str]] = ()  # Each is a button, which sends the form again with `meant`.
    version: str = ""  # The form sends this the next time, to show that the operator has seen it.

    def html(self) -> str:
        return render_to_string("fleet/asked.html", {"ask": self})


def overtaken(subject: object, editor: str, stored: str, typed: str, version: str = "") -> Ask:
    question = (
        f"{editor or 'Someone'} changed {subject} after you opened it, so nothing was saved. "
        "Save again to replace their version with yours."
    )
    return Ask(question, [("Stored now", stored), ("Yours", typed)], version=version)


def outdated(request: HttpRequest, version: str) -> bool:
    """Whether the form was opened on another version. A request that names no version is never outdated."""
    return request.POST.get("version", version) != version


def check_version(request: HttpRequest, version: str, subject: object, editor: str, stored: str, typed: str) -> None:
    """Raises Ask if saving would replace something that the operator has not seen."""
    if outdated(request, version) and typed != stored:
        raise overtaken(subject, editor, stored, typed, version)


def change_or_ask(view: Callable[..., str | Receipt]) -> View:
    """Like `change`, for a view that may raise Ask. Its form needs an element of the class `asked`."""
    answered = change(view)

    @wraps(view)
    def asking(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            return answered(request, **kwargs)
        except Ask as ask:
            # HTMX shows the body of a reply only if its status is a success.
            status = 200 if "HX-Request" in request.headers else 409
            return reswap(retarget(HttpResponse(ask.html(), status=status), "find .asked"), "innerHTML")

    return asking
