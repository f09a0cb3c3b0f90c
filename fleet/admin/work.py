"""What we have seen of Curio: its nodes, and their recent attempts."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin
from fleet.admin.current import current
from fleet.models import Attempt, UntriedTask, Worker

admin.site.register(UntriedTask, ReadOnlyAdmin, list_display=("name", "hours"), search_fields=("name",))


@admin.register(Attempt)
class AttemptAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "at", "instance", "address", "ok", "blame", "cause")
    list_filter = ("ok", "blame", "fault", "task")
    labels = {"fault": "the machine's fault", "address": "worker"}
    list_select_related = ("instance",)
    ordering = ("-at",)
    search_fields = ("task_id", "address", "instance__vast_id", "error")


@admin.register(Worker)
class WorkerAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "address", "version", "cordoned", "first_seen", "last_contact")
    list_filter = (
        current(current=("Known to Curio", lambda rows, now: rows.exclude(curio_id=None))),
        "cordoned",
        "version",
    )
    ordering = ("-last_contact",)
    search_fields = ("name", "address")
