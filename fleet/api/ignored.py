"""Every route says which query parameters it did not know, so that a mistyped filter does not pass for an answer."""

from collections.abc import Callable
from functools import wraps
from inspect import unwrap
from typing import Any
from urllib.parse import parse_qsl, quote

from django.core.handlers.wsgi import get_bytes_from_wsgi
from django.http import HttpRequest, HttpResponse

HEADER = "Proofherd-Ignored-Parameters"
MOST_NAMES, LONGEST_NAME, LONGEST_HEADER = 20, 40, 1000  # A proxy refuses a reply with a very long header.
_NOTED = "proofherd.ignored"


def reported(run: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Decorates the `run` method of each of ninja's operations."""
    queries = [model for model in unwrap(run).__self__.models if model.__ninja_param_source__ == "query"]
    known = {name for model in queries for name in model.__ninja_flatten_map__}

    @wraps(run)
    def report(request: HttpRequest, **path: Any) -> HttpResponse:
        # Not request.GET, which would refuse a very long query on a route that never reads one.
        query = get_bytes_from_wsgi(request.META, "QUERY_STRING", "").decode(errors="replace")
        sent = parse_qsl(query, keep_blank_values=True)
        unknown = dict.fromkeys(name[:LONGEST_NAME] for name, _ in sent if name and name not in known)
        request.META[_NOTED] = list(unknown)[:MOST_NAMES]
        response = run(request, **path)
        if unknown:
            response[HEADER] = _as_header(names(request))
        return response

    return report


def names(request: HttpRequest) -> list[str]:
    return list(request.META.get(_NOTED, ()))


def describe(schema: dict[str, Any]) -> None:
    """Add the header to an OpenAPI document."""
    meaning = "Query parameters that this route does not know, if any: percent-encoded, and joined by commas."
    schema["components"]["headers"] = {HEADER: {"description": meaning, "schema": {"type": "string"}}}
    for methods in schema["paths"].values():
        for operation in methods.values():
            for status, reply in operation["responses"].items():
                if int(status) < 300:
                    reply["headers"] = {HEADER: {"$ref": f"#/components/headers/{HEADER}"}}


def _as_header(unknown: list[str]) -> str:
    text = ", ".join(quote(name, safe="") for name in unknown)
    return text if len(text) <= LONGEST_HEADER else text[:LONGEST_HEADER].rpartition(",")[0]
