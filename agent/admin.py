"""Both are logs. Nobody may edit the agent's words, or they would no longer be its own."""

from django.contrib import admin

from agent.models import Cycle, Memory
from fleet.admin.base import ReadOnlyAdmin


@admin.register(Cycle)
class CycleAdmin(ReadOnlyAdmin):
    list_display = ["started_at", "model", "model_calls", "input_tokens", "output_tokens", "cost", "answer", "error"]
    search_fields = ["news", "answer", "error"]
    date_hierarchy = "started_at"


@admin.register(Memory)
class MemoryAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "section", "section_at"]
