"""Notes on machines."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from fleet import clock, notes
from fleet.admin.base import is_operator
from fleet.admin.served import ServedAdmin
from fleet.models import Note
from fleet.models.notes import NoteQuerySet
from fleet.rules.words import counted


class NewNote(forms.ModelForm):  # type: ignore[type-arg]
    on_machine = forms.IntegerField(label="Machine id", help_text="It need never have been rented.")


@admin.register(Note)
class NoteAdmin(ServedAdmin):
    editable = ("text",)
    actions = ("archive", "clear")
    list_display = ("id", "machine_id", "text", "whose", "author", "count", "updated_at", "archived_at")
    list_filter = ("by_operator", ("archived_at", admin.EmptyFieldListFilter))
    search_fields = ("text", "machine__id", "author", "display_name")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return super().get_fields(request, obj) if obj else ("on_machine", "text")

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        return super().get_form(request, obj, change, **(options if obj else {**options, "form": NewNote}))

    def serve(self, request: HttpRequest, row: Note | None, typed: dict[str, Any]) -> Note:
        author, now = request.user.get_username(), clock.now()
        if row:
            return notes.edit(row, typed["text"], author, now)
        return notes.add(typed["on_machine"], typed["text"], author=author, by_operator=True, now=now)

    @admin.action(description="Archive", permissions=["change"])
    def archive(self, request: HttpRequest, chosen: NoteQuerySet) -> None:
        count = notes.archive(chosen, request.user.get_username(), clock.now())
        self.message_user(request, f"Archived {counted(count, 'note')}.")

    @admin.action(description="Archive all notes on these machines", permissions=["change"])
    def clear(self, request: HttpRequest, chosen: NoteQuerySet) -> None:
        self.archive(request, Note.objects.filter(machine__in={note.machine_id for note in chosen}))
