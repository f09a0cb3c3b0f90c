"""Whether alerts reached their targets."""

from django.contrib import admin
from django.db.models import Q
from django.utils.text import Truncator

from fleet.admin.base import EXCERPT_LENGTH, ReadOnlyAdmin
from fleet.admin.current import current
from fleet.models import Notice


@admin.register(Notice)
class NoticeAdmin(ReadOnlyAdmin):
    list_display = ("about", "target", "severity", "delivered_at", "due_at", "failures")
    list_filter = (
        current(
            current=(
                "Owed, or of open alerts",
                lambda rows, now: rows.filter(~Q(due_at=None) | Q(alert__resolved_at=None)),
            ),
            failing=("Failing", lambda rows, now: rows.filter(due_at__isnull=False, failures__gt=0)),
        ),
        *("target", "severity"),
    )
    labels = {"due_at": "next attempt"}
    list_select_related = ("alert",)
    search_fields = ("alert__key", "alert__text")

    @admin.display(description="alert")
    def about(self, notice: Notice) -> str:
        return Truncator(notice.alert.text).chars(EXCERPT_LENGTH)
