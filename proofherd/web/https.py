"""Tells requests that came through the TLS proxy from plain ones. Proofherd itself speaks only HTTP."""

from collections.abc import Callable
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port

PROTO = "HTTP_X_FORWARDED_PROTO"
USUAL_PORTS = {"http": 80, "https": 443}


def host_of(url: str) -> str:
    name = urlsplit(url).hostname or ""
    return f"[{name}]" if ":" in name else name


def origin_of(url: str) -> str:
    """The URL's origin, as a browser writes it in the Origin header."""
    parts = urlsplit(url)
    port = "" if parts.port in (None, USUAL_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{host_of(url)}{port}"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _way_in(request: HttpRequest) -> Literal["tls", "plain", "redirect"]:
    """How the request arrived. Without a proxy's header its address decides, since a wrong redirect would loop."""
    origins, host = settings.CSRF_TRUSTED_ORIGINS, request.get_host().lower()
    name, port = split_domain_port(host)
    said = request.META.get(PROTO, "").partition(",")[0].strip().lower()
    ours = [origin for origin in origins if origin.startswith("https:")]
    if said == "https" or (not said and (f"https://{host}" in ours or request.META.get("HTTP_ORIGIN") in ours)):
        return "tls"
    if f"http://{host}" in origins or is_loopback(name) or name not in map(host_of, ours):
        return "plain"
    past_the_proxy = port == request.META["SERVER_PORT"]
    return "redirect" if said or past_the_proxy else "tls"


class Middleware:
    """This must come before Django's SecurityMiddleware, which would redirect even an SSH tunnel to https."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        if not settings.SECURE_SSL_REDIRECT:
            raise MiddlewareNotUsed
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        way = vars(request)["way_in"] = _way_in(request)
        request.META[PROTO] = "http" if way == "redirect" else "https"
        response = self.get_response(request)
        if way == "plain":
            for cookie in response.cookies.values():
                cookie["secure"] = ""  # A browser would not send a secure cookie back over plain HTTP.
        if way != "tls" or is_loopback(split_domain_port(request.get_host())[0]):
            # On localhost, this header would force https on every other local server too.
            del response["Strict-Transport-Security"]
        return response

    def process_view(self, request: HttpRequest, *view: Any) -> None:
        """Restore the true scheme for the CSRF check, now that SecurityMiddleware can no longer redirect."""
        if vars(request)["way_in"] == "plain":
            request.META[PROTO] = "http"
