"""What workers have told us."""

from django.contrib import admin

from fleet.admin.base import ReadOnlyAdmin
from fleet.models import LogLine, Sample


@admin.register(Sample)
class SampleAdmin(ReadOnlyAdmin):
    list_display = ("at", "record", "instance", "kind", "value")
    list_filter = ("kind", "record__gpu_name")
    list_select_related = ("record", "instance")
    search_fields = ("record__machine__id", "instance__vast_id")


@admin.register(LogLine)
class LogLineAdmin(ReadOnlyAdmin):
    list_display = ("at", "instance", "source", "text")
    list_filter = (("instance", admin.EmptyFieldListFilter), "at")
    list_select_related = ("instance",)
    search_fields = ("text", "source", "instance__vast_id")
