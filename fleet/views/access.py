"""Viewers look; only operators change things."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods, require_POST

from fleet.access.auth import is_operator

View = Callable[..., HttpResponse]


def operator_required(view: View) -> View:
    """For a page's POST."""
    guarded = login_required(require_POST(_for_operators(view)))
    vars(guarded)["posts_only"] = True  # so that no login leads back to this address
    return guarded


def asks_first(view: View) -> View:
    """For a question that is confirmed by a POST to its own address. A GET only shows the question."""
    return login_required(require_http_methods(["GET", "POST"])(_for_operators(view)))


def _for_operators(view: View) -> View:
    @wraps(view)
    def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not is_operator(request):
            raise PermissionDenied("A viewer cannot change anything. This needs the operator role.")
        return view(request, *args, **kwargs)

    return checked
