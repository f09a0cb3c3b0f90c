"""Narrows the site to the routes that workers call, for a port that strangers can reach."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from fleet.api import worker

PATHS = frozenset({*worker.router.path_operations, "/healthz"})


def narrowed(site: WSGIApplication) -> WSGIApplication:
    """Refuse other paths before Django sees them, since its middleware would serve static files and redirects."""

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] in PATHS:
            environ.pop("HTTP_COOKIE", None)  # Browsers send a host's cookies to all of its ports.
            return site(environ, start_response)
        return worker.refuse("404 Not Found", environ, start_response)

    return application
