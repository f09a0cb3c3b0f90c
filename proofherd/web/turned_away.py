"""A form that meets an expired login or CSRF token leads back to its page, where drafts.js restores the text."""

from pathlib import PurePosixPath
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.urls import Resolver404, resolve, reverse
from django.utils.encoding import iri_to_uri
from django.utils.http import url_has_allowed_host_and_scheme

from fleet.views.access import View
from fleet.views.replies import said

EXPIRED = "Your login has expired."


def middleware(get_response: View) -> View:
    def lead_back(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code == 405 and _opens_a_page(request):
            return redirect(_page_above(request.path))
        to_login = response.get("Location", "").partition("?")[0] in (reverse("login"), reverse("admin:login"))
        if not to_login or request.path in map(reverse, ("logout", "admin:logout", "first-run")):
            return response
        if "HX-Request" in request.headers:  # HTMX would follow the redirect, and put the login page in a fragment.
            return said(EXPIRED, 401)
        return redirect(_login(request)) if request.method == "POST" and request.user.is_anonymous else response

    return lead_back


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Django's CSRF_FAILURE_VIEW."""
    get_token(request)  # The reply then sets a new cookie, so a second try can succeed.
    foreign = reason.startswith(("Origin", "Referer"))
    if "HX-Request" in request.headers and not foreign:
        anonymous = request.user.is_anonymous
        return said(EXPIRED, 401) if anonymous else said("The page had expired, so that was not done. Try again.", 403)
    # With cookies turned off, going back to the login page would hide the cause.
    stays = foreign or request.path in (reverse("login"), reverse("first-run"))
    back = "" if stays else _login(request) if request.user.is_anonymous else _form_page(request)
    response = render(request, "403_csrf.html", {"foreign": foreign, "back": back}, status=403)
    if back:
        response["Refresh"] = f"0; url={back}"
    return response


def _opens_a_page(request: HttpRequest) -> bool:
    """Whether a browser is opening the address, as it does from its history or after a login."""
    html = "text/html" in request.headers.get("Accept", "")
    return request.method == "GET" and html and not request.path.startswith("/api/")


def _page_above(path: str) -> str:
    """The nearest page above an address that takes only POSTs."""
    return next((above for above in map(str, PurePosixPath(path).parents) if _is_page(above)), "/")


def _is_page(path: str) -> bool:
    try:
        return not getattr(resolve(path).func, "posts_only", False)
    except Resolver404:
        return False


def _form_page(request: HttpRequest) -> str:
    """The page that the form was on. A question that a POST brought up names its own address in `return_to`."""
    for named in (request.POST.get("return_to"), request.headers.get("Referer"), request.get_full_path()):
        if named and url_has_allowed_host_and_scheme(named, request.get_host()):
            url = urlsplit(named)._replace(scheme="", netloc="")
            if url_has_allowed_host_and_scheme(url.geturl(), None):
                return iri_to_uri(url.geturl()) if _is_page(url.path) else _page_above(url.path)
    return "/"


def _login(request: HttpRequest) -> str:
    return reverse("login", query={"next": _form_page(request), "unsent": 1})
