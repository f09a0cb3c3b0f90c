"""Every error of the API has one shape: {"error": "text"}."""

from typing import Any

from django.conf import settings
from django.core import exceptions
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, errors

from fleet.access.rate_limits import TooMany
from fleet.gate.problems import PROBLEMS, http_status
from fleet.scrub import scrub
from fleet.views.access import View

ERROR = {"title": "Error", "type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
MEANINGS = {
    400: "The request cannot be read. On the Go manager's routes, also a bad field.",
    401: "No valid token or login.",
    403: "This role or token may not do it, or a login sent no CSRF token.",
    404: "There is no such thing.",
    409: "It cannot be done as things stand.",
    413: "The body is too large.",
    422: "A bad field.",
    429: "Over a rate limit. Retry-After gives the wait, in seconds.",
    502: "Vast.ai, Curio or the worker failed.",
    503: "A setting is missing or invalid, or a halt could not be stored.",
}
ONLY_FOR_CHANGES = (409, 413)


def describe(schema: dict[str, Any]) -> None:
    """Add the error replies to an OpenAPI document."""
    schema["components"]["schemas"]["Error"] = ERROR
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for methods in schema["paths"].values():
        for method, operation in methods.items():
            for status, meaning in MEANINGS.items():
                if method != "get" or status not in ONLY_FOR_CHANGES:
                    operation["responses"].setdefault(status, {"description": meaning, "content": content})


def install(api: NinjaAPI) -> None:
    ours = (errors.HttpError, errors.ValidationError, *PROBLEMS)
    djangos = (Http404, exceptions.PermissionDenied, exceptions.ValidationError, exceptions.RequestDataTooBig)
    for kind in (*ours, *djangos):
        api.add_exception_handler(kind, lambda request, error: reply(*_explain(error)))
    api.add_exception_handler(TooMany, _too_many)


def too_big() -> str:
    return f"The body is over the limit of {settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 1024:,} KiB."


def _too_many(request: HttpRequest, error: Any) -> HttpResponse:
    response = reply(429, str(error))
    response["Retry-After"] = error.seconds
    return response


def _explain(error: object) -> tuple[int, str]:
    match error:
        case errors.AuthenticationError():
            return 401, "Log in, or send `Authorization: Bearer <token>` with a token from `proofherd token`."
        case errors.HttpError():
            return error.status_code, str(error)
        case errors.ValidationError():
            return 422, "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors)
        case exceptions.ValidationError():
            return 422, " ".join(error.messages)
        case exceptions.PermissionDenied():
            return 403, str(error) or "Your role may not do this."
        case exceptions.RequestDataTooBig():
            return 413, too_big()
        case _:
            return http_status(error), str(error).strip() or "Not Found"


def reply(status: int, text: str) -> HttpResponse:
    # A 401 is only our own advice, whose example looks like a token.
    return JsonResponse({"error": text if status == 401 else scrub(text, settings.SECRETS)}, status=status)


def middleware(get_response: View) -> View:
    """Covers the errors that never reach a handler: an unknown route, a wrong method, a crash."""

    def reshape(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        route = request.resolver_match
        in_api = request.path_info.startswith("/api/") or (route and route.namespace == "api")
        failed = in_api and response.status_code >= 400
        if failed and "json" not in response.get("Content-Type", ""):
            response.content = reply(response.status_code, response.reason_phrase).content
            response["Content-Type"] = "application/json"
            response["Content-Length"] = len(response.content)
        return response

    return reshape
