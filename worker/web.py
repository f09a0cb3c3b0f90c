"""Makes HTTP calls with no proxy and no redirect, since either would carry the token elsewhere."""

import json
import urllib.request
from http.client import HTTPException
from typing import Any

Json = dict[str, Any]
FAILURES = (OSError, HTTPException, ValueError, RecursionError)
TIMEOUT_SECONDS = 15

_opener = urllib.request.OpenerDirector()
for _handler in (
    urllib.request.HTTPHandler(),
    urllib.request.HTTPSHandler(),
    urllib.request.UnknownHandler(),
    urllib.request.HTTPErrorProcessor(),
    urllib.request.HTTPDefaultErrorHandler(),
):
    _opener.add_handler(_handler)


def call(url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> Json:
    """Raises one of FAILURES."""
    request = urllib.request.Request(url, body, {"User-Agent": "proofherd-worker", **(headers or {})})
    with _opener.open(request, timeout=TIMEOUT_SECONDS) as response:
        reply = json.loads(response.read() or "{}")
    if not isinstance(reply, dict):
        raise ValueError("the reply is not a JSON object")
    return reply
