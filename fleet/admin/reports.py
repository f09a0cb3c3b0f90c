"""What workers have told us."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from fleet.admin.base import ReadOnlyAdmin
from fleet.models import LogLine, Sample


@admin.register(Sample)
class SampleAdmin(ReadOnlyAdmin):
    list_display = ("at", "record", "instance", "kind", "value")
    list_filter = ("kind", "record__gpu_name")
    list_select_related = ("record", "instance")
    ordering = ("-id",)
    search_fields = ("record__machine__id", "instance__vast_id")


class Writer(admin.SimpleListFilter):
    title = parameter_name = "writer"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("proofherd", "Proofherd"), ("instance", "An instance")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[LogLine]) -> QuerySet[LogLine]:
        return queryset.filter(instance__isnull=self.value() == "proofherd") if self.value() else queryset


@admin.register(LogLine)
class LogLineAdmin(ReadOnlyAdmin):
    list_display = ("at", "instance", "source", "text")
    list_filter = (Writer, "at")
    list_select_related = ("instance",)
    search_fields = ("text", "source", "instance__vast_id")
