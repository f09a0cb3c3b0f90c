from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from agent.knowledge import holds
from agent.models import Detour, Hold
from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import ReadOnlyAdmin, column

admin.site.register(
    Detour, ReadOnlyAdmin, list_display=("hour", "cause", column("dollars", "cost")), list_filter=("cause",)
)


@admin.register(Hold)
class HoldAdmin(ReadOnlyAdmin):
    actions = ("lift",)
    list_display = (
        "step",
        "entry",
        "until",
        column("dph", "$/h"),
        column("dollars", "so far"),
        "ended_at",
        "lifted_by",
    )
    search_fields = ("step", "entry", "reason")

    def has_lift_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    @admin.action(description="Lift", permissions=["lift"])
    def lift(self, request: HttpRequest, chosen: QuerySet[Hold]) -> None:
        for hold in {hold.entry: hold for hold in chosen}.values():
            self.message_user(request, holds.lift(hold, request.user.get_username(), clock.now()))
