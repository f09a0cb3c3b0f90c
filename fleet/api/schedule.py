"""Changes of policy that begin or end by themselves."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Path, Router, Schema
from ninja.pagination import paginate
from pydantic import BaseModel, Field

from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Id, Pages
from fleet.api.halts import Strict
from fleet.gate import scheduling
from fleet.models import ScheduledChange
from fleet.operator import schedule
from fleet.readouts.week import Stretch, Week, coming_week
from fleet.rules.timetable import State

TIME = "ISO 8601, `2h` or `monday 9:00`. It is read in time_zone unless it names a zone."

router = Router(tags=["schedule"])


class ScheduleIn(Strict):
    changes: dict[str, Any] = Field(description="As for `PATCH /api/policy`.", examples=[{"max_dph": 5}])
    start: str | None = Field(None, alias="from", description=f"{TIME} The default is now.")
    until: str | None = Field(None, description=f"{TIME} The default is no end.")
    weekly: str | None = Field(None, description="Like `Sat-Sun`, `Fri 18:00-Mon 06:00` or `weekdays 22:00-06:00`.")


class ScheduledOut(Schema):
    id: int
    changes: dict[str, str] = Field(description="Each value as it would be typed.")
    starts_at: datetime
    ends_at: datetime | None
    weekly: str
    state: State
    problem: str = Field(description="Why it was not applied when it last came due, or not wholly.")
    author: str
    proposed: bool = Field(description="The agent proposed it, so its offer_filter only adds conditions.")
    created_at: datetime
    cancelled_by: str

    @staticmethod
    def resolve_changes(row: ScheduledChange) -> Any:
        return row.values

    @staticmethod
    def resolve_state(row: ScheduledChange) -> State:
        return schedule.state(row)


class ScheduleReceipt(Schema):
    change: ScheduledOut | None = Field(description="Null for a preview.")
    message: str


class WeekOut(BaseModel):
    time_zone: str
    stretches: list[Stretch] = Field(description="From now on, each time in which the policy stays the same.")
    troubles: list[str] = Field(description="The changes that will not be able to begin or end.")

    @classmethod
    def of(cls, week: Week) -> "WeekOut":
        return cls(time_zone=week.time_zone, stretches=week.stretches, troubles=week.troubles)


@router.get("/schedule", response=list[ScheduledOut])
@paginate(Pages)
def scheduled_changes(request: HttpRequest, finished: bool = False) -> QuerySet[ScheduledChange]:
    """Those in force or to come, newest first. With `finished`, those that have ended or were cancelled."""
    return schedule.listed().filter(finished_at__isnull=not finished)


@router.post("/schedule", response=ScheduleReceipt)
def schedule_change(request: HttpRequest, body: ScheduleIn) -> dict[str, Any]:
    """It needs `from`, `until` or `weekly`. What is due is in force at once. Sent twice, it is saved once."""
    now = clock.now()
    order = scheduling.order(body.changes, body.start or "", body.until or "", body.weekly or "", now)
    seen = scheduling.preview(order, now)
    if body.preview:
        return {"change": None, "message": " ".join([f"Not saved: {seen.change}.", *seen.sentences])}
    row, receipt = scheduling.make(order, who(request).name, now)
    return {"change": schedule.listed().get(pk=row.pk), "message": " ".join([receipt, *seen.sentences])}


@router.get("/schedule/week", response=WeekOut)
def schedule_week(request: HttpRequest) -> WeekOut:
    """What will be in force when, for the settings that the schedule touches."""
    return WeekOut.of(coming_week(clock.now()))


@router.delete("/schedule/{change_id}", response=ScheduleReceipt)
def cancel_scheduled_change(request: HttpRequest, change_id: Path[Id]) -> dict[str, Any]:
    """If it is in force, it ends at once."""
    receipt = schedule.cancel(get_object_or_404(ScheduledChange, pk=change_id), who(request).name, clock.now())
    return {"change": schedule.listed().get(pk=change_id), "message": receipt}
