"""An operator rents, destroys or adopts an instance."""

from typing import Any

from django.http import HttpRequest, JsonResponse
from ninja import Path, Router
from ninja.errors import HttpError
from pydantic import BaseModel, Field, field_validator

from fleet import clock, snapshot
from fleet.access.auth import who
from fleet.api.common import Body, Id, Previewable, go_router, instance_with
from fleet.clients import connect
from fleet.gate import orders, previews
from fleet.gate.acting import REASON_LIMIT
from fleet.machines.chosen_offers import Choice, Dearer, look_up
from fleet.models import Instance, Outcome
from fleet.operator.input_checks import LARGEST_ID
from fleet.rules.lifecycle import Kind
from vast.client import MIN_DISK_GB

router = Router(tags=["fleet"])
go = go_router("fleet")


class Asking(Previewable):
    reason: str = Field("", max_length=REASON_LIMIT)
    override: bool = Field(False, description="Confirms going against the gate's rules 6 to 10.")


class DeployIn(Asking):
    offer_id: Id
    min_rate: float = Field(0, le=1e4, description="It can only raise the policy's pass mark.")
    disk: int = Field(0, ge=0, le=100_000, description="In GB; by default the policy's `disk_gb`.")
    confirmed_dph: float | None = Field(
        None, gt=0, le=1e6, description="The price that you accept, in $/h with the disk; by default the last listed."
    )
    pinned: bool = Field(False, description="Keep it even when the plan has no use for it.")

    @field_validator("disk")
    @classmethod
    def _rentable(cls, disk: int) -> int:
        if 0 < disk < MIN_DISK_GB:
            raise ValueError(f"Vast.ai rents at least {MIN_DISK_GB} GB")
        return disk


class ChangeIn(Asking):
    stay_smaller: bool = Field(False, description="On a stop or destroy, lower the policy so that nothing replaces it.")


class KillIn(ChangeIn):
    vast_id: int | None = Field(None, ge=0, le=LARGEST_ID)
    uuid: str | None = None


class AdoptIn(Body):
    curio_address: str | None = Field(None, description="Its `host_and_port` in Curio.")
    pinned: bool = Field(False, description="Keep it pinned even once it is mapped.")


class Planned(BaseModel):
    kind: Kind
    reason: str


class Acted(BaseModel):
    ok: bool = True
    instance_id: int = Field(description="0 until Vast.ai confirms the rental.")
    message: str
    action: dict[str, Any] | None = None
    smaller: previews.Alternative | None = Field(None, description="In a preview, what `stay_smaller` would set.")


class Held(Acted):
    pinned: bool
    plan: Planned | None = Field(description="What the plan would do with it now.")


class AdoptOut(Held):
    curio_address: str | None
    past_attempts: int
    over_limit: str | None


class Refusal(BaseModel):
    ok: bool = False
    error: str
    action: dict[str, Any] | None = None


class Requote(Refusal):
    offer_id: int | None = Field(None, description="If its price has risen, its id now.")
    dph_total: float | None = Field(None, description="And its price now.")


@go.post("/api/deploy", response={200: Held, 409: Requote, 502: Refusal})
def deploy(request: HttpRequest, body: DeployIn) -> Held | JsonResponse:
    """Rents an offer through the gate, in any mode. A `machine_id` is ignored: the offer names its machine."""
    choice = Choice(body.offer_id, dph=body.confirmed_dph or 0)
    try:
        if body.preview:
            offer = look_up(connect(), choice, body.disk)
            effect, paying = previews.of_rentals([offer], snapshot.load(clock.now()))
            cost = f"It costs ${offer.dph:.2f} an hour, and about ${paying.downloads:.2f} once for downloads."
            return Held(instance_id=0, message=f"{cost} {effect.text}".strip(), pinned=body.pinned, plan=None)
        answer = orders.deploy(connect(), choice, _word(request, body), body.disk, body.min_rate)
    except Dearer as risen:
        text = f"{risen} To accept that, send offer_id {risen.offer.id} with that price as confirmed_dph."
        requote = Requote(error=text, offer_id=risen.offer.id, dph_total=risen.offer.dph)
        return JsonResponse(requote.model_dump(), status=409)
    if not (answer.held and answer.action):
        return _refusal(answer)
    return Held(**_held(answer.held), action=answer.action.as_json())


@go.post("/api/kill", response={200: Acted, 409: Refusal, 502: Refusal})
def kill(request: HttpRequest, body: KillIn) -> Acted | JsonResponse:
    """Destroys an instance through the gate. It is gone only when `action.outcome` is `done`."""
    return changed(request, Kind.DESTROY, _target(body), body)


def changed(request: HttpRequest, kind: Kind, vast_id: int, body: Asking) -> Acted | JsonResponse:
    if body.preview:
        effect = previews.of_order(kind, [vast_id])
        return Acted(
            instance_id=vast_id, message=f"{orders.ORDERS[kind][1]} {effect.text}".strip(), smaller=effect.instead
        )
    answer = orders.change(connect(), kind, vast_id, _word(request, body))
    if answer.outcome in orders.NOT_TAKEN:
        return _refusal(answer)
    return Acted(instance_id=vast_id, message=answer.text, action=answer.action.as_json() if answer.action else None)


@router.post("/instances/{instance_id}/adopt", response=AdoptOut)
def adopt(request: HttpRequest, instance_id: Path[Id], body: AdoptIn | None = None) -> AdoptOut:
    """Makes a running rental ours. Without `curio_address` it is pinned. Call again with one to name its worker."""
    body = body or AdoptIn()
    try:
        held, past = orders.adopt(
            connect(), instance_id, body.curio_address or "", who(request).name, pinned=body.pinned
        )
    except Instance.DoesNotExist as error:
        raise HttpError(404, str(error)) from None
    return AdoptOut(
        **_held(held), curio_address=held.instance.curio_address, past_attempts=past, over_limit=held.over_limit
    )


def _word(request: HttpRequest, body: Asking) -> orders.Word:
    return orders.Word(who(request).name, **body.model_dump(include={"reason", "override", "pinned", "stay_smaller"}))


def _target(body: KillIn) -> int:
    vast_id = instance_with(body.uuid).vast_id if body.uuid else body.vast_id
    if body.vast_id and body.vast_id != vast_id:
        raise HttpError(400, "vast_id and uuid name different instances.")
    if body.uuid and not vast_id:
        raise HttpError(409, "Vast.ai has not confirmed this rental, so there is nothing to destroy yet.")
    if not vast_id:
        raise HttpError(400, "Give vast_id or uuid.")
    return vast_id


def _refusal(answer: orders.Answer) -> JsonResponse:
    error = answer.text + ' To go ahead anyway, send "override": true.' * answer.overridable
    refusal = Refusal(error=error, action=answer.action.as_json() if answer.action else None)
    return JsonResponse(refusal.model_dump(), status=409 if answer.outcome == Outcome.REFUSED else 502)


def _held(held: orders.Prospects) -> dict[str, Any]:
    return {
        "instance_id": held.instance.vast_id or 0,
        "message": held.message,
        "pinned": held.instance.pinned,
        "plan": held.step and Planned(kind=held.step.kind, reason=held.step.reason),
    }
