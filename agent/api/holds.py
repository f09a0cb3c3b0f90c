"""The model's holds on steps of the plan."""

from datetime import datetime

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Path, Router, Schema
from pydantic import Field

from agent.knowledge import holds
from agent.models import Hold
from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Id, Ok

router = Router(tags=["knowledge"])


class HoldOut(Schema):
    id: int
    step: str = Field(description="grow, or remove instance N.")
    entry: str = Field(description="The operator's directive, note or message.")
    reason: str
    created_at: datetime
    until: datetime
    dph: float = Field(description="What taking the step would save an hour.")
    dollars: float = Field(description="What it has cost, with the holds that it renews.")
    waited_hours: float


class Lifted(Ok):
    message: str


@router.get("/agent/holds", response=list[HoldOut])
def list_holds(request: HttpRequest) -> list[Hold]:
    """Lists the holds in force, oldest first."""
    return holds.in_force(clock.now())


@router.post("/agent/holds/{hold_id}/lift", response=Lifted)
def lift_hold(request: HttpRequest, hold_id: Path[Id]) -> Lifted:
    """Ends every hold that rests on the same entry as this one. The agent can set no new hold on that entry."""
    return Lifted(message=holds.lift(get_object_or_404(Hold, pk=hold_id), who(request).name, clock.now()))
