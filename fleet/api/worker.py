"""The routes that rented machines call. This router stands alone, so it can be served without the others."""

import json
import math
from dataclasses import asdict
from typing import Any, Literal
from wsgiref.types import StartResponse, WSGIEnvironment

from django.http import HttpRequest, HttpResponse
from ninja import Header
from ninja.decorators import decorate_view
from ninja.errors import HttpError
from pydantic import BaseModel, Field, field_validator

from fleet import clock
from fleet.access import rate_limits
from fleet.api import speaker
from fleet.api.common import Body, Ok, at_most, go_router
from fleet.operator import logs
from fleet.readouts.layout import NODE_SOURCES
from fleet.rules.policy import DEDICATED
from fleet.sync import worker_reports
from worker import delivery

REPORT_KIB, LOG_KIB = 64, 256
# The limit of a server that has only these routes. It is above the routes' own, whose refusals say more.
MAX_REQUEST_BYTES = 2 * LOG_KIB * 1024
LINES_IN_A_BATCH = 250  # A longer push counts as several against the rate limit, since each line is a row to write.
DEEPEST_STATUS, STATUS_TEXT_LIMIT = 12, 500
LONGEST_TEXT = 4000  # A text is cut to this before it is scrubbed. The part that is kept is far shorter.
# Effort is counted in values visited, and a text counts as many because it is searched for secrets.
# The largest true status takes about 8,000.
STATUS_EFFORT, TEXT_EFFORT = 10_000, 25
TEXT_BODY = {"requestBody": {"content": {"text/plain": {"schema": {"type": "string"}}}}}
ZIP_REPLY = {"responses": {200: {"description": "OK", "content": {"application/zip": {}}}}}


router = go_router("worker", auth=speaker.WorkerAuth())
small = decorate_view(at_most(REPORT_KIB))


class RegisterIn(Body):
    label: str = Field(min_length=1, description="`C.<instance id>`. A `min_rate` is ignored: the pass mark is ours.")


class StageIn(Body):
    uuid: str = Field(min_length=1)


class BenchIn(StageIn):
    rate: float = Field(strict=True, description="Proofs per hour.")


class HeartbeatIn(Body):
    progress: float | None = Field(None, ge=0, le=1, description="Of the parameter download.")
    round_trip_ms: float | None = Field(None, ge=0, le=1e7, description="To the cluster; only when newly measured.")
    cuzk: dict[str, Any] | None = None
    curio_version: str | None = None
    curio_running: bool | None = None
    problem: str | None = None
    lacks: list[str] = Field([], max_length=20, description="The programs that its image does not have.")
    params: list[str] | None = Field(None, max_length=20, description="The sets of proof parameters that it holds.")

    @field_validator("cuzk")
    @classmethod
    def _fit_to_store(cls, status: Any) -> Any:
        try:
            return _Tamer().tame(status, DEEPEST_STATUS)
        except OverflowError:
            return None


class RunnerOut(BaseModel):
    runner_id: int


class RegisterOut(RunnerOut):
    uuid: str


class BenchOut(Ok):
    passed: bool


class OrdersOut(Ok):
    curio: Literal["run", "hold", "drain"]
    restarts: int
    reason: str
    params: list[str] | None = Field(
        None, description="The sets of proof parameters that a dedicated rental should hold."
    )


@router.get("/supervisor", openapi_extra=ZIP_REPLY)
def supervisor(request: HttpRequest) -> HttpResponse:
    """Gives the supervisor, as a zip file, to an image that has none of its own."""
    speaker.by_token(request)
    return HttpResponse(delivery.archive(), content_type="application/zip")


@router.post("/register", response=RegisterOut)
@small
def register(request: HttpRequest, body: RegisterIn) -> dict[str, object]:
    """An instance gets the same `uuid` and `runner_id` each time that it registers."""
    instance = worker_reports.register(speaker.by_label(request, body.label).pk, clock.now())
    logs.forget_old(clock.now())  # Old logs are dropped as each new one begins.
    return {"uuid": instance.uuid, "runner_id": instance.runner_id}


@router.post("/param-done", response=Ok)
@small
def param_done(request: HttpRequest, body: StageIn) -> Ok:
    worker_reports.params_done(speaker.by_uuid(request, body.uuid).pk, clock.now())
    return Ok()


@router.post("/bench-done", response=BenchOut)
@small
def bench_done(request: HttpRequest, body: BenchIn) -> BenchOut:
    """Records the benchmark's result. A later result does not replace the first."""
    try:
        return BenchOut(
            passed=worker_reports.bench_done(speaker.by_uuid(request, body.uuid).pk, body.rate, clock.now())
        )
    except worker_reports.BadReport as error:
        raise HttpError(400, str(error)) from None


@router.post("/running", response=Ok)
@small
def running(request: HttpRequest, body: StageIn) -> Ok:
    if not worker_reports.running(speaker.by_uuid(request, body.uuid).pk, clock.now()):
        raise HttpError(404, "This instance has been given up.")
    return Ok()


@router.get("/runner-id", response=RunnerOut)
def runner_id(request: HttpRequest, uuid: str) -> RunnerOut:
    instance = speaker.by_uuid(request, uuid)
    if instance.runner_id is None:
        raise HttpError(404, "This instance has not registered.")
    return RunnerOut(runner_id=instance.runner_id)


@router.post("/heartbeat", response=OrdersOut, exclude_none=True)
@small
def heartbeat(request: HttpRequest, body: HeartbeatIn) -> OrdersOut:
    """The reply says whether Curio may run. Restart cuzk and Curio whenever `restarts` grows."""
    texts = {name: _clean(getattr(body, name) or "") for name in ("curio_version", "problem")}
    beat = worker_reports.Heartbeat(**dict(body.model_copy(update=texts)))
    return OrdersOut(**asdict(worker_reports.heartbeat(speaker.by_token(request).pk, beat, clock.now())))


@router.post("/api/log-push", response={204: None}, openapi_extra=TEXT_BODY)
def log_push(
    request: HttpRequest,
    uuid: str = Header(..., alias="X-Instance-UUID", min_length=1),  # type: ignore[type-arg]
    source: str = Header("", alias="X-Log-Source"),  # type: ignore[type-arg]
) -> HttpResponse:
    """As with the Go manager, a body is cut at 256 KiB."""
    instance, body = speaker.by_uuid(request, uuid), request.body[: LOG_KIB * 1024]
    if len(body) < len(request.body):
        body = body.rpartition(b"\n")[0] or body  # Half a line may hold half a secret, which would not be hidden.
    text = body.decode(errors="replace")
    lines = min(len(text.splitlines()), logs.INSTANCE_LINES)
    for _ in range(math.ceil(lines / LINES_IN_A_BATCH)):
        rate_limits.count("log batches", instance.uuid, clock.now())
    if instance.layout == DEDICATED and logs.clean(source, logs.SOURCE_LIMIT).strip().lower() in NODE_SOURCES:
        source = f"rental-{source}"  # A stranger's lines must not pass for our own host's.
    logs.append(instance, source or "unknown", text, clock.now())
    return HttpResponse(status=204)


def refuse(status: str, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    """Send an error without calling Django, for a server that has only these routes."""
    body = json.dumps({"error": status.partition(" ")[2]}).encode()
    start_response(status, [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
    return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]


def _clean(text: str) -> str:
    return text and logs.clean(text[:LONGEST_TEXT], STATUS_TEXT_LIMIT)


class _Tamer:
    """Replaces what cannot be stored with null, so that an oddity in cuzk's status does not lose a heartbeat."""

    def __init__(self) -> None:
        self.effort, self.cleaned = 0, dict[str, str]()

    def tame(self, value: Any, depth: int) -> Any:
        """Raises OverflowError once the whole status has taken too much effort."""
        match value:
            case dict() if depth:
                self._spend(len(value))
                return {self._text(key): self.tame(item, depth - 1) for key, item in value.items()}
            case list() if depth:
                self._spend(len(value))
                return [self.tame(item, depth - 1) for item in value]
            case str():
                return self._text(value)
            case int():
                return value if value.bit_length() <= 64 else None
            case float() if math.isfinite(value):
                return value
        return None

    def _text(self, text: str) -> str:
        if text not in self.cleaned:
            self._spend(TEXT_EFFORT + min(len(text), LONGEST_TEXT) // 2)
            self.cleaned[text] = _clean(text)
        return self.cleaned[text]

    def _spend(self, effort: int) -> None:
        self.effort += effort
        if self.effort > STATUS_EFFORT:
            raise OverflowError
