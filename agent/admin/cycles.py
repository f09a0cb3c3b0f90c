"""These are logs. Nobody may edit the agent's words, or they would no longer be its own."""

from django.contrib import admin

from agent.models import Compaction, Cycle, Memory, Message
from agent.views.activity import SPOKEN
from fleet.admin.base import ReadOnlyAdmin, excerpt
from fleet.admin.current import current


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
    labels = {"news": "why the model was called"}


@admin.register(Message)
class MessageAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "voice", "author", excerpt("text"), "tools_called"]
    list_filter = [current(spoken=("As in the console", lambda rows, now: rows.filter(SPOKEN))), "voice"]
    labels = {"created_at": "when"}
    search_fields = ["text", "author"]

    def tools_called(self, message: Message) -> str:
        return ", ".join(call["name"] for call in message.calls)


@admin.register(Compaction)
class CompactionAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "through", excerpt("text"), "error"]
    list_filter = ["created_at"]
    search_fields = ["text", "operator_words"]


@admin.register(Memory)
class MemoryAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "section", "section_at"]
