"""Both are logs. Nobody may edit the agent's words, or they would no longer be its own."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from agent.models import Cycle, Memory


class Log(admin.ModelAdmin):  # type: ignore[type-arg]
    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission


@admin.register(Cycle)
class CycleAdmin(Log):
    list_display = ["started_at", "model", "model_calls", "input_tokens", "output_tokens", "cost", "answer", "error"]
    search_fields = ["news", "answer", "error"]
    date_hierarchy = "started_at"


@admin.register(Memory)
class MemoryAdmin(Log):
    list_display = ["__str__", "section", "section_at"]
