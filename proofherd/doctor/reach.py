"""Checks that workers can report to PROOFHERD_PUBLIC_URL, and that it leads here."""

import ipaddress
import re
from urllib.parse import urlsplit

import httpx
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare, salted_hmac

from fleet.views.access import View
from proofherd.doctor.findings import Result, Status

# The check uses a worker's route, since a proxy may expose no other. It sends no worker's token, so it gets 401.
PATH = "/runner-id"
ANSWER = "X-Proofherd-Doctor"
TIMEOUT = 10.0
PLACEHOLDER = re.compile(r"(.*\.)?(example(\.(com|net|org))?|invalid|test)\.?")
MEND = "Set PROOFHERD_PUBLIC_URL to an https address of this server that rented machines can reach."


def knock() -> str:
    """An Authorization header that grants nothing. Only a server with our secret key recognises it, and adds ANSWER."""
    return f"Bearer doctor-{salted_hmac(__name__, 'knock', algorithm='sha256').hexdigest()}"


def answer_knock(get_response: View) -> View:
    """Middleware: the server's side of `reports`."""

    def answer(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.path == PATH and constant_time_compare(request.headers.get("Authorization", ""), knock()):
            response[ANSWER] = "here"
        return response

    return answer


def public_url() -> Result:
    url = urlsplit(settings.PUBLIC_URL)
    if not url.hostname:
        return Status.WARNING, f"It is unset, so workers cannot report here. {MEND}"
    if _is_local(url.hostname):
        return Status.WARNING, f"{url.hostname} cannot be reached from the internet. {MEND}"
    if url.scheme != "https":
        return Status.WARNING, f"Workers would send their tokens unencrypted. {MEND}"
    return Status.OK, f"{settings.PUBLIC_URL} has a sound form."


def reports() -> Result:
    host = urlsplit(settings.PUBLIC_URL).hostname
    if not host:
        return Status.SKIPPED, "PROOFHERD_PUBLIC_URL is unset."
    if PLACEHOLDER.fullmatch(host):
        return Status.WARNING, f"{host} is a name for examples, so it was not tried. {MEND}"
    cost = "A rental that cannot report is given up after 10 minutes."
    try:
        # Call as a worker does, with no proxy and no redirect.
        with httpx.stream(
            "GET", settings.PUBLIC_URL + PATH, headers={"Authorization": knock()}, timeout=TIMEOUT, trust_env=False
        ) as reply:
            ours = ANSWER in reply.headers
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        mend = "Start `proofherd serve`, and check the name, the certificate and the firewall."
        return Status.WARNING, f"PROOFHERD_PUBLIC_URL does not answer ({type(error).__name__}: {error}). {mend} {cost}"
    if 300 <= reply.status_code < 400:
        return (
            Status.WARNING,
            f"PROOFHERD_PUBLIC_URL redirects, and workers do not follow. Give the final address. {cost}",
        )
    if not ours or reply.status_code != 401:
        return Status.WARNING, (
            f"PROOFHERD_PUBLIC_URL answers with HTTP {reply.status_code}, not as this Proofherd would. The proxy must "
            f"pass the worker routes, with their Host and Authorization headers, to a server with this home. {cost}"
        )
    return Status.OK, "PROOFHERD_PUBLIC_URL leads to this Proofherd. It was tried from here, not from outside."


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host == "localhost"
