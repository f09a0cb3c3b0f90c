"""An operator rents, destroys or adopts an instance."""

import logging
from typing import Any

from django.http import HttpRequest, JsonResponse
from ninja import Path, Router
from ninja.errors import HttpError
from pydantic import BaseModel, Field

from fleet import adoption, clock, offers, snapshot
from fleet.api.common import LARGEST_ID, Body, Id, go_router, instance_with, outages
from fleet.auth import who
from fleet.gate import REASON_LIMIT, Asker, Request, act
from fleet.logs import clean
from fleet.models import Action, Instance, Outcome, locked
from fleet.outside import connect
from fleet.rules.gate import LAST_BINDING_RULE, Actor
from fleet.rules.limits import Commitment
from fleet.rules.planner import plan
from fleet.rules.state import ENDED
from fleet.rules.steps import Kind

logger = logging.getLogger(__name__)

router = Router(tags=["fleet"])
go = go_router("fleet")


class Asking(Body):
    reason: str = Field("", max_length=REASON_LIMIT)
    override: bool = Field(False, description="Confirms going against the gate's rules 6 to 10.")


class DeployIn(Asking):
    offer_id: Id
    min_rate: float = Field(0, le=1e4, description="It can only raise the policy's pass mark.")
    disk: int = Field(0, ge=0, le=100_000, description="In GB; by default the policy's `disk_gb`.")
    pinned: bool = Field(False, description="Keep it even when the plan has no use for it.")


class KillIn(Asking):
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


@go.post("/api/deploy", response={200: Held, 409: Refusal, 502: Refusal})
def deploy(request: HttpRequest, body: DeployIn) -> Held | JsonResponse:
    """Rents an offer through the gate, in any mode. A `machine_id` is ignored: the offer names its machine."""
    outside = connect()
    with outages():
        offer = offers.find(outside, body.offer_id, body.disk)
    if not offer:
        room = f" with {body.disk} GB of disk" if body.disk else ""
        raise HttpError(409, f"Offer {body.offer_id} is not on the market{room}.")
    reason = clean(body.reason, REASON_LIMIT) or "An operator deployed it."
    launch = Request(Kind.LAUNCH, reason, offer=offer, disk_gb=body.disk or None, min_rate=max(0, body.min_rate))
    action = act(outside, launch, _asker(request, body))
    if action.outcome in (Outcome.REFUSED, Outcome.FAILED) or not action.instance:
        return _refusal(action)
    if body.pinned:
        with locked():
            Instance.objects.filter(pk=action.instance.pk).update(pinned=True)
    return Held(**_prospects(action.instance.pk, action.result), action=action.as_json())


@go.post("/api/kill", response={200: Acted, 409: Refusal, 502: Refusal})
def kill(request: HttpRequest, body: KillIn) -> Acted | JsonResponse:
    """Destroys an instance through the gate. It is gone only when `action.outcome` is `done`."""
    vast_id = _target(body)
    if Instance.objects.ours().filter(vast_id=vast_id, phase__in=ENDED).exists():
        return Acted(instance_id=vast_id, message="It is already gone.")
    reason = clean(body.reason, REASON_LIMIT) or "An operator killed it."
    action = act(connect(), Request(Kind.DESTROY, reason, vast_id), _asker(request, body))
    if action.outcome in (Outcome.REFUSED, Outcome.FAILED):
        return _refusal(action)
    still = "" if action.outcome == Outcome.DONE else f"It is not gone yet ({action.outcome}), and still bills. "
    return Acted(instance_id=vast_id, message=f"{still}{action.result}".strip(), action=action.as_json())


@router.post("/instances/{instance_id}/adopt", response=AdoptOut)
def adopt(request: HttpRequest, instance_id: Path[Id], body: AdoptIn | None = None) -> AdoptOut:
    """Makes a running rental ours. Without `curio_address` it is pinned; call again with one to map it."""
    body = body or AdoptIn()
    try:
        with outages():
            adopted = adoption.adopt(connect(), instance_id, body.curio_address or "", pin=body.pinned)
    except Instance.DoesNotExist as error:
        raise HttpError(404, str(error)) from None
    except adoption.NotAdoptable as error:
        raise HttpError(409, str(error)) from None
    except adoption.BadAddress as error:
        raise HttpError(422, str(error)) from None
    address, state = adopted.instance.curio_address, snapshot.load(clock.now())
    message = f"It is ours, and mapped to {address}." if address else "It is ours, and pinned until it is mapped."
    logger.info("%s adopted %s. %s", who(request).name, adopted.instance, message)
    if breach := Commitment.of(state.instances).breach(state):
        message += f" Now {breach}: raise that limit, or the instances of worst value will be shed."
    return AdoptOut(
        **_prospects(adopted.instance.pk, message),
        curio_address=address,
        past_attempts=adopted.past_attempts,
        over_limit=breach,
    )


def _asker(request: HttpRequest, body: Asking) -> Asker:
    return Asker(Actor.OPERATOR, who(request).name, override=body.override)


def _target(body: KillIn) -> int:
    vast_id = instance_with(body.uuid).vast_id if body.uuid else body.vast_id
    if body.vast_id and body.vast_id != vast_id:
        raise HttpError(400, "vast_id and uuid name different instances.")
    if body.uuid and not vast_id:
        raise HttpError(409, "Vast.ai has not confirmed this rental, so there is nothing to destroy yet.")
    if not vast_id:
        raise HttpError(400, "Give vast_id or uuid.")
    return vast_id


def _refusal(action: Action) -> JsonResponse:
    refused = action.outcome == Outcome.REFUSED
    error = action.verdict if refused else action.result
    if refused and (action.rule or 0) > LAST_BINDING_RULE:
        error += ' To go ahead anyway, send "override": true.'
    return JsonResponse(Refusal(error=error, action=action.as_json()).model_dump(), status=409 if refused else 502)


def _prospects(key: int, message: str) -> dict[str, Any]:
    """So that the plan never takes away an operator's rental without a warning."""
    instance, state = Instance.objects.get(pk=key), snapshot.load(clock.now())
    step = next((step for step in plan(state).steps if step.instance and step.instance.key == key), None)
    if step:
        acts = state.policy.mode == "auto" and not state.policy.paused
        message += f" The plan {'will' if acts else 'would, in mode auto and unpaused,'} {step.kind} it: {step.reason}"
    if not instance.pinned:
        message += " It is not pinned, so it stays only while the plan has a use for it."
    return {
        "instance_id": instance.vast_id or 0,
        "message": message,
        "pinned": instance.pinned,
        "plan": step and Planned(kind=step.kind, reason=step.reason),
    }
