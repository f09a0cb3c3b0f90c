"""The agent's holds, which an operator may lift, and what its other departures from the plan cost."""

from datetime import datetime

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from agent.knowledge import holds
from agent.models import Detour, Hold
from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import ReadOnlyAdmin, excerpt
from fleet.admin.current import current

admin.site.register(
    Detour, ReadOnlyAdmin, list_display=("hour", "cause", "dollars"), list_filter=("cause",), labels={"dollars": "cost"}
)


def _in_force(rows: QuerySet[Hold], now: datetime) -> QuerySet[Hold]:
    return rows.filter(pk__in=[hold.pk for hold in holds.in_force(now)])


@admin.register(Hold)
class HoldAdmin(ReadOnlyAdmin):
    actions = ("lift",)
    list_display = ("step", "entry", excerpt("reason"), "until", "dph", "dollars", "ended_at", "lifted_by")
    list_filter = (current(current=("In force", _in_force)),)
    labels = {
        "step": "step held back",
        "entry": "because of",
        "dollars": "cost so far",
        "waited_hours": "work has waited",
    }
    search_fields = ("step", "entry", "reason")

    def has_lift_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    @admin.action(description="Lift", permissions=["lift"])
    def lift(self, request: HttpRequest, chosen: QuerySet[Hold]) -> None:
        for hold in {hold.entry: hold for hold in chosen}.values():
            receipt = holds.lift(hold, request.user.get_username(), clock.now())
            self.log_change(request, hold, receipt)
            self.message_user(request, f"Holds because of {hold.entry}: {receipt}")
