"""What the monitor and the gate write. People only read it."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin, column
from fleet.models import Attempt, Lease, Spend, Status, Summary, Worker


@admin.register(Summary)
class SummaryAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "created_at")
    list_filter = ("created_at",)
    search_fields = ("text",)


@admin.register(Spend)
class SpendAdmin(ReadOnlyAdmin):
    list_display = (
        *("__str__", "instance", "proofs"),
        *(column(name, name) for name in ("boot", "work", "busy", "disk", "bandwidth")),
    )
    list_filter = ("hour", "instance__gpu_name")
    list_select_related = ("instance",)
    ordering = ("-hour",)
    search_fields = ("instance__vast_id", "instance__machine__id")


@admin.register(Attempt)
class AttemptAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "at", "instance", "address", "ok", "blame", "cause")
    list_filter = ("ok", "blame", "fault", "task")
    list_select_related = ("instance",)
    search_fields = ("task_id", "address", "instance__vast_id", "error")


@admin.register(Worker)
class WorkerAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "address", "version", "cordoned", "first_seen", "last_contact")
    list_filter = ("cordoned", "version")
    ordering = ("-last_contact",)
    search_fields = ("name", "address")


@admin.register(Status)
class StatusAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "monitored_at", "cycled_at", "listed_at", "read_at", "listing_error")


@admin.register(Lease)
class LeaseAdmin(ReadOnlyAdmin):
    list_display = ("name", "holder", "expires_at")
