"""What the routers share."""

import re
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import Router, Schema
from ninja.errors import HttpError
from ninja.pagination import LimitOffsetPagination
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fleet import clock
from fleet.api import ignored
from fleet.models import Instance
from fleet.models.fields import storable
from fleet.operator import periods
from fleet.operator.input_checks import LARGEST_ID
from fleet.readouts import costs

View = Callable[..., HttpResponse]
Id = Annotated[int, Field(ge=1, le=LARGEST_ID)]
OptionalId = Annotated[Id | None, BeforeValidator(lambda typed: str(typed).strip().removeprefix("#") or None)]
Tz = Annotated[str, Field(description="A time zone, like Europe/Berlin. The default is UTC.")]
LONGEST_PAGE = 1000
A_DURATION = re.compile(r"(?i)(^|_)(expir|until|end|duration|ttl|minutes|hours|days)")


class Body(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, str_strip_whitespace=True)


class Previewable(Body):
    preview: bool = Field(False, description="Only say what it would do.")


class Wary(BaseModel):
    """Ignores an unknown field, unless that would lose what the operator meant: all of it, or how long it lasts."""

    @model_validator(mode="before")
    @classmethod
    def _nothing_is_lost(cls, sent: Any) -> Any:
        if isinstance(sent, dict):
            unknown = [name for name in sent if name not in (*cls.model_fields, "author") and sent[name] is not None]
            lost = [name for name in unknown if A_DURATION.search(name) or not sent.keys() & cls.model_fields.keys()]
            if lost:
                raise ValueError(f"there is no field {storable(lost[0], 40)!r}; use {' or '.join(cls.model_fields)}")
        return sent


class Ok(BaseModel):
    ok: bool = True


class Pages(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=LONGEST_PAGE)
        offset: int = Field(0, ge=0, le=10**9)

    class Output(LimitOffsetPagination.Output):
        ignored: list[str] = Field(
            [],
            exclude_if=lambda names: not names,
            description="Query parameters that this route does not know, if any.",
        )

    def paginate_queryset(self, queryset: Any, pagination: Any, request: HttpRequest, **params: Any) -> Any:
        return super().paginate_queryset(queryset, pagination, request, **params) | {"ignored": ignored.names(request)}


class Days(BaseModel):
    since: str = Field("", description="The first day, like 2026-03-01, or today or yesterday.")
    until: str = Field("", description="The last day, which is included.")
    tz: Tz = ""

    @cached_property
    def period(self) -> periods.Period:
        return periods.days(self.since, self.until, periods.zone_of(self.tz), clock.now())


def go_router(tag: str, **options: Any) -> Router:
    """For the routes of the Go manager, whose clients expect 400 for a bad field."""
    router = Router(tags=[tag], **options)
    router.add_decorator(_bad_field_is_400, mode="view")
    return router


def _bad_field_is_400(view: View) -> View:
    @wraps(view)
    def run(request: HttpRequest, **path: Any) -> HttpResponse:
        response = view(request, **path)
        if response.status_code == 422:
            response.status_code = 400
        return response

    return run


def at_most(kib: int) -> Callable[[View], View]:
    """Refuses a larger body by its stated length, without reading it."""

    def decorate(view: View) -> View:
        @wraps(view)
        def run(request: HttpRequest, **path: Any) -> HttpResponse:
            length = str(request.META.get("CONTENT_LENGTH", ""))
            if length.isdecimal() and float(length) > kib * 1024:
                return JsonResponse({"error": f"The body is over the limit of {kib} KiB."}, status=413)
            return view(request, **path)

        return run

    return decorate


def replies_with(media_type: str) -> dict[str, Any]:
    """The `openapi_extra` of a route whose reply is not JSON."""
    return {"responses": {200: {"content": {media_type: {"schema": {"type": "string"}}}}}}


def running_cost(rental: Instance, context: dict[str, Any]) -> float | None:
    """For a schema's resolver. What we believe is read once for a whole reply."""
    if "beliefs" not in context:
        context["beliefs"] = costs.beliefs(clock.now())
    return costs.running(rental, context["beliefs"])


def instance_with(uuid: str) -> Instance:
    if instance := Instance.objects.filter(uuid=storable(uuid, 100)).first():
        return instance
    raise HttpError(404, "No instance has that uuid.")
