"""Narrows the site to the routes that workers call, for a port that strangers can reach."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from fleet.api import worker

PATHS = frozenset({*worker.router.path_operations, "/healthz"})
MAX_REQUEST_BYTES = 2 * worker.LOG_KIB * 1024  # Above each route's own limit, whose refusal says more.
NOT_FOUND = b'{"error": "Not Found"}'


def narrowed(site: WSGIApplication) -> WSGIApplication:
    """It stands in front of Django, whose middleware would serve static files and redirects before any URLconf."""

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] in PATHS:
            environ.pop("HTTP_COOKIE", None)  # Browsers send a host's cookies to all of its ports.
            return site(environ, start_response)
        start_response("404 Not Found", [("Content-Type", "application/json"), ("Content-Length", str(len(NOT_FOUND)))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [NOT_FOUND]

    return application
