"""Whether alerts reached their targets."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin
from fleet.models import Notice


@admin.register(Notice)
class NoticeAdmin(ReadOnlyAdmin):
    list_display = ("alert", "target", "severity", "delivered_at", "due_at", "failures")
    list_filter = ("target", "severity", ("due_at", admin.EmptyFieldListFilter))
    list_select_related = ("alert",)
    search_fields = ("alert__key", "alert__text")
