"""These are logs. Nobody may edit the agent's words, or they would no longer be its own."""

from django.contrib import admin

from agent.models import Compaction, Cycle, Memory, Message
from fleet.admin.base import ReadOnlyAdmin, excerpt


@admin.register(Cycle)
class CycleAdmin(ReadOnlyAdmin):
    list_display = [
        "started_at",
        "model",
        "model_calls",
        "input_tokens",
        "output_tokens",
        "cost",
        excerpt("answer"),
        "error",
    ]
    search_fields = ["news", "answer", "error"]
    list_filter = ["started_at", ("error", admin.EmptyFieldListFilter)]


@admin.register(Message)
class MessageAdmin(ReadOnlyAdmin):
    list_display = ["id", "created_at", "voice", "author", excerpt("text"), excerpt("calls"), "cycle"]
    list_filter = ["voice"]
    list_select_related = ["cycle"]
    search_fields = ["text", "author"]


@admin.register(Compaction)
class CompactionAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "through", excerpt("text"), "error"]
    list_filter = ["created_at"]
    search_fields = ["text", "operator_words"]


@admin.register(Memory)
class MemoryAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "section", "section_at"]
