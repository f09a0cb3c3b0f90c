"""Rewrites the summary as soon as a request has changed a note or a directive, and not a cycle later."""

import logging
from contextvars import ContextVar
from typing import Any

from django.http import HttpRequest, HttpResponse

from agent import summary
from fleet import clock, snapshot
from fleet.gate import previews
from fleet.views.access import View

logger = logging.getLogger(__name__)

_changed = ContextVar("changed", default=False)


def notice(**signal: Any) -> None:
    """Receives `words_changed`."""
    _changed.set(True)


def middleware(get_response: View) -> View:
    def respond(request: HttpRequest) -> HttpResponse:
        _changed.set(False)
        response = get_response(request)
        if _changed.get():
            try:
                state = snapshot.load(clock.now())
                summary.write(state, previews.planned(state))
            except Exception:  # The change itself is stored, and the next cycle tries again.
                logger.exception("The summary could not be rewritten.")
        return response

    return respond
