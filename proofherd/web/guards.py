"""Middleware for every request: the content security policy, and clear refusals of what cannot be served."""

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from fleet.scrub import scrub
from fleet.views.access import View
from fleet.views.replies import said
from proofherd.web import api_errors

POLICY = "; ".join(
    (
        "default-src 'self'",
        "img-src 'self' data:",  # The icons of /api/docs.
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    )
)


def content_policy(get_response: View) -> View:
    def add(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response["Content-Security-Policy"] = POLICY
        return response

    return add


def body_limit(get_response: View) -> View:
    """By its stated length, before anything parses it. Django's own limit lets files through, and answers 400."""

    def check(request: HttpRequest) -> HttpResponse:
        length = str(request.META.get("CONTENT_LENGTH", ""))
        if not length.isdecimal() or float(length) <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            return get_response(request)
        from_page = "HTTP_HX_REQUEST" in request.META or "text/html" in request.META.get("HTTP_ACCEPT", "")
        return said(api_errors.too_big(), 413) if from_page else api_errors.reply(413, api_errors.too_big())

    return check


def no_nul(get_response: View) -> View:
    """PostgreSQL would raise on one."""

    def check(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path_info or "%00" in request.META.get("QUERY_STRING", ""):
            return api_errors.reply(400, "The address has a NUL character.")
        return get_response(request)

    return check


class Unconfigured(MiddlewareMixin):
    """A page that needs a missing or bad setting names it."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, ImproperlyConfigured):
            return None
        text = scrub(str(error), settings.SECRETS)
        if "HX-Request" in request.headers:
            return said(text, 503)
        return render(request, "503.html", {"problem": text}, status=503)
