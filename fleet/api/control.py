"""How the fleet stands, and the policy that steers it."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Router, Schema
from ninja.errors import HttpError
from pydantic import BaseModel, Field, RootModel

from fleet import clock, snapshot
from fleet.access.auth import who
from fleet.api.halts import HaltOut
from fleet.gate import halts, policy_changes
from fleet.gate.previews import Alternative
from fleet.models import Action, Alert, Status, Summary, current_policy
from fleet.money import account_credit
from fleet.readouts import layout
from fleet.rules.demand import Demand
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.limits import Commitment
from fleet.rules.plan.planner import Plan, plan
from fleet.rules.policy import Policy

SOME_SETTINGS = {"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Policy"}}}}}

router = Router(tags=["control"])


class Changes(RootModel[dict[str, Any]]):
    """Only the settings to change."""


class StepOut(BaseModel):
    kind: Kind
    cause: Cause
    reason: str
    instance_id: int | None


class PlanOut(BaseModel):
    target_rate: float = Field(description="In proofs per hour.")
    why: str
    steps: list[StepOut]
    needs_offers: bool = Field(description="It would also rent. Which offers is known only once a cycle searches.")
    obstacle: str


class Capacity(BaseModel):
    live_rate: float
    coming_rate: float = Field(description="Booting, or being mended.")
    instances: int


class Spending(BaseModel):
    dph: float
    max_dph: float
    last_24h: float
    daily_budget: float
    credit: float | None
    credit_days: float | None = Field(description="At what the whole account costs now, other instances included.")


class StatusOut(BaseModel):
    mode: str
    paused: bool
    halt: HaltOut
    monitored_at: datetime | None
    cycled_at: datetime | None
    stale: bool = Field(description="The monitor has not run lately, so do not trust the rest.")
    demand: Demand
    capacity: Capacity
    spend: Spending
    plan: PlanOut
    alerts: int = Field(description="Those that need attention.")
    approvals: int
    hosts: list[layout.HostRoom] = Field(description="Those that run `nodes`, if the dedicated layout is in use.")
    sectors_shut_out: bool = Field(description="Our nodes have failed own sectors. `/api/resume` lets them in again.")


class Preview(BaseModel):
    policy: Policy
    warnings: list[str]
    before: PlanOut
    after: PlanOut
    message: str = Field(description="What it would stop, and what it would destroy.")
    instead: Alternative | None = Field(description="Gentler changes, to send in place of these.")


class SummaryOut(Schema):
    id: int
    text: str
    created_at: datetime


@router.get("/status", response=StatusOut)
def overview(request: HttpRequest) -> StatusOut:
    """From our own tables: it calls neither Vast.ai nor Curio."""
    now, status = clock.now(), Status.get()
    state = snapshot.load(now)
    policy, planned, paying = state.policy, plan(state), Commitment.of(state)
    return StatusOut(
        mode=policy.mode,
        paused=policy.paused,
        halt=HaltOut.of(found := halts.standing(now), found.sentences()),
        monitored_at=status.monitored_at,
        cycled_at=status.cycled_at,
        stale=not status.monitored_at or now - status.monitored_at > snapshot.STALE,
        demand=state.demand,
        capacity=Capacity(live_rate=planned.live_rate, coming_rate=planned.coming_rate, instances=paying.count),
        spend=Spending(
            dph=paying.dph,
            max_dph=policy.max_dph,
            last_24h=state.spent_24h,
            daily_budget=policy.daily_budget,
            credit=state.credit,
            credit_days=account_credit.days_left(now),
        ),
        plan=_plan(planned),
        alerts=Alert.objects.needing_attention(now).count(),
        approvals=Action.waiting(now).count(),
        hosts=layout.hosts(state),
        sectors_shut_out=layout.sectors_shut_out(state),
    )


@router.get("/policy", response=Policy)
def get_policy(request: HttpRequest) -> Policy:
    return current_policy()


@router.patch("/policy", response=Policy, openapi_extra=SOME_SETTINGS)
def patch_policy(request: HttpRequest, body: Changes) -> Policy:
    """Send only what changes, like `{"paused": true}`. All the changes are made, or none."""
    changes, before = body.root, current_policy().model_dump(mode="json")
    if changes.keys() == before.keys():  # A whole policy sent back must not make a temporary value last.
        changes = {name: value for name, value in changes.items() if value != before[name]}
    return policy_changes.change(changes, who(request).name)


@router.post("/policy/preview", response=Preview, openapi_extra=SOME_SETTINGS)
def preview_policy(request: HttpRequest, body: Changes) -> Preview:
    """The plan with and without these changes, for demand as it was last judged. It saves nothing."""
    made = policy_changes.preview(body.root)
    before = _plan(made.before or made.after)
    return Preview(
        policy=made.policy,
        warnings=made.warnings,
        before=before,
        after=_plan(made.after),
        message=made.effect.text,
        instead=made.effect.instead,
    )


@router.get("/agent/summary", response=SummaryOut)
def summary(request: HttpRequest) -> Summary:
    """The latest fleet-performance.md."""
    if latest := Summary.objects.first():
        return latest
    raise HttpError(404, "There is no summary until the first cycle has run.")


def _plan(made: Plan) -> PlanOut:
    steps = [
        StepOut(kind=s.kind, cause=s.cause, reason=s.reason, instance_id=s.instance.id if s.instance else None)
        for s in made.steps
    ]
    return PlanOut(
        target_rate=made.want.rate,
        why=made.want.why,
        steps=steps,
        needs_offers=made.needs_offers,
        obstacle=made.obstacle,
    )
