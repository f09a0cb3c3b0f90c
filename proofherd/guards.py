"""Middleware for every request: the content security policy, and the limit on a body's size."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from fleet.views.replies import said
from proofherd import api_errors

View = Callable[[HttpRequest], HttpResponse]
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
