"""Actions, and an operator's word on those that wait."""

from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Field, Path, Query, Router, Schema
from ninja.pagination import paginate
from pydantic import BaseModel

from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Id, OptionalId, Pages, Tz, Wary, replies_with
from fleet.clients import connect
from fleet.gate import approvals, orders
from fleet.models import Action, Outcome
from fleet.operator import periods
from fleet.readouts import action_history
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Cause, Kind

router = Router(tags=["agent"])


class RejectIn(Wary):
    reason: str = Field("", max_length=approvals.WHY_LIMIT)


class ActionOut(Schema):
    id: int
    created_at: datetime
    updated_at: datetime
    kind: Kind
    outcome: Outcome
    withdrawn: bool = Field(description="Its reason went before it was carried out. Its outcome is then `refused`.")
    actor: Actor
    author: str
    cause: Cause
    reason: str
    reasoning: str
    rule: int | None
    verdict: str
    result: str
    instance_id: int | None = Field(validation_alias="vast_id")
    offer_id: int | None
    machine_id: int | None
    summary_id: int | None
    decided_by: str
    expires_at: datetime | None
    count: int
    follows: list[int]  # earlier actions
    messages: list[int]  # the reasoning behind it, at /agent/messages?action=ID

    @staticmethod
    def resolve_follows(action: Action) -> list[int]:
        return [earlier.pk for earlier in action.follows.all()]

    @staticmethod
    def resolve_messages(action: Action) -> list[int]:
        return sorted(message.pk for cycle in action.cycles.all() for message in cycle.messages.all())


class ActionFilter(BaseModel):
    outcome: Outcome | None = None
    instance_id: OptionalId = Field(None, description="Vast.ai's. A launch belongs to the instance that it made.")
    machine_id: OptionalId = None
    since: str = Field("", description="An ISO 8601 time or day, or like yesterday 18:00 or 12h. It is included.")
    until: str = Field("", description="Likewise. A day is included whole.")
    tz: Tz = ""

    def actions(self) -> QuerySet[Action]:
        period = periods.times(self.since, self.until, periods.zone_of(self.tz), clock.now())
        found = Action.objects.filter(outcome=self.outcome) if self.outcome else Action.objects.all()
        return action_history.narrowed(found, self.instance_id, self.machine_id, period)


@router.get("/agent/actions", response=list[ActionOut])
@paginate(Pages)
def actions(request: HttpRequest, only: Query[ActionFilter]) -> QuerySet[Action]:
    """Newest first. An action's time is `created_at`; one that was asked for repeatedly lasts until `updated_at`."""
    return only.actions().prefetch_related("follows", "cycles__messages")


@router.get("/agent/actions.csv", openapi_extra=replies_with("text/csv"))
def actions_csv(request: HttpRequest, only: Query[ActionFilter]) -> HttpResponse:
    """All the rows of /api/agent/actions, with their times in `tz`."""
    return action_history.as_csv(only.actions(), periods.zone_of(only.tz))


@router.get("/agent/actions/{action_id}", response=ActionOut)
def one_action(request: HttpRequest, action_id: Path[Id]) -> Action:
    return get_object_or_404(Action, pk=action_id)


@router.post("/agent/actions/{action_id}/approve", response=ActionOut)
def approve(request: HttpRequest, action_id: Path[Id]) -> Action:
    """The gate judges it again, so read the outcome."""
    return orders.approve(connect(), get_object_or_404(Action, pk=action_id), who(request).name)


@router.post("/agent/actions/{action_id}/reject", response=ActionOut)
def reject(request: HttpRequest, action_id: Path[Id], body: RejectIn = RejectIn()) -> Action:  # noqa: B008
    """The agent hears the reason. `result` says how long the machine is left alone."""
    return approvals.reject(get_object_or_404(Action, pk=action_id), who(request).name, body.reason, clock.now())
