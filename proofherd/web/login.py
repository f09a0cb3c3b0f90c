"""The one login page, which the admin uses too."""

import math
import secrets
from datetime import timedelta
from ipaddress import ip_address, ip_network
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse

from fleet import clock
from fleet.access import logins
from fleet.access.rate_limits import TooMany
from fleet.rules.words import counted
from proofherd.web import https

KNOWN_COOKIE, KNOWN_FOR = "proofherd_browser", timedelta(days=365)


class ThrottledForm(AuthenticationForm):
    request: HttpRequest
    retry_after = 0

    def clean(self) -> dict[str, Any]:
        if not (name := self.cleaned_data.get("username")) or not self.cleaned_data.get("password"):
            return super().clean()
        try:
            attempt = logins.begin(name, _source(self.request, name), clock.now())
        except TooMany as refusal:
            self.retry_after = refusal.seconds
            wait = counted(math.ceil(refusal.seconds / 60), "minute")
            raise forms.ValidationError(f"{refusal} Try again in {wait}, or where you last logged in.") from None
        cleaned = super().clean()
        attempt.delete()
        return cleaned


class Login(LoginView):
    template_name = "login.html"
    form_class = ThrottledForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, empty=not User.objects.exists())

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return remember(super().form_valid(form), form.get_user().get_username())

    def form_invalid(self, form: Any) -> HttpResponse:
        response = super().form_invalid(form)
        if form.retry_after:
            response.status_code, response["Retry-After"] = 429, form.retry_after
        return response


def remember(response: HttpResponse, name: str) -> HttpResponse:
    """From now on this browser has an allowance of its own for that name. The cookie logs nobody in."""
    flags: dict[str, Any] = {"secure": settings.SESSION_COOKIE_SECURE, "httponly": True, "samesite": "Lax"}
    response.set_signed_cookie(KNOWN_COOKIE, secrets.token_hex(8), salt=name, max_age=KNOWN_FOR, **flags)
    return response


def _source(request: HttpRequest, name: str) -> logins.Source:
    if browser := request.get_signed_cookie(KNOWN_COOKIE, None, salt=name, max_age=KNOWN_FOR):
        return logins.Source(f"browser {browser}", known=True)
    peer = request.META.get("REMOTE_ADDR", "")
    if not request.is_secure():
        return logins.Source(_network(peer), known=https.is_loopback(peer))
    # The last entry is our own proxy's. Those before it are the client's word.
    client = request.META.get("HTTP_X_FORWARDED_FOR", "").rpartition(",")[2].strip()
    return logins.Source(f"{_network(client) or _network(peer)} by https", known=False)


def _network(text: str) -> str:
    """One IPv6 customer holds a whole /64."""
    try:
        address = ip_address(text)
    except ValueError:
        return ""
    address = getattr(address, "ipv4_mapped", None) or address
    return str(address if address.version == 4 else ip_network((int(address) >> 64 << 64, 64)))
