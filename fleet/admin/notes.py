"""Notes on machines."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import excerpt, machine_link
from fleet.admin.served import ServedAdmin, Verbatim
from fleet.models import Note
from fleet.models.notes import NoteQuerySet
from fleet.operator import notes
from fleet.operator.input_checks import Refused, checked
from fleet.rules.words import counted

NOTES_SHOWN = 50


class NewNote(forms.ModelForm):  # type: ignore[type-arg]
    on_machine = forms.IntegerField(label="Machine id", help_text="It need never have been rented.")


@admin.register(Note)
class NoteAdmin(ServedAdmin):
    editable = ("text",)
    actions = ("archive", "clear")
    list_display = ("id", machine_link(), excerpt("text"), "whose", "author", "count", "updated_at", "archived_at")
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


class InlineNote(forms.ModelForm):  # type: ignore[type-arg]
    text = Verbatim(label="Note", widget=forms.Textarea({"rows": 2, "aria-label": "Note"}), show_hidden_initial=True)
    archive = forms.BooleanField(required=False, widget=forms.CheckboxInput({"aria-label": "Archive"}))

    def clean_text(self) -> str:
        try:
            return checked(self.cleaned_data["text"], notes.TEXT_LIMIT, "note")
        except Refused as error:
            raise forms.ValidationError(str(error)) from None


class LatestNotes(forms.BaseInlineFormSet):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.is_bound:
            self.queryset: Any = self.queryset.in_force(clock.now()).order_by("-by_operator", "-id")[:NOTES_SHOWN]


class NotesInline(admin.TabularInline):  # type: ignore[type-arg]
    model, form, formset = Note, InlineNote, LatestNotes
    extra, can_delete = 1, False
    readonly_fields = ("signed",)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("text", "signed", *["archive"] * is_operator(request))

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_operator(request)

    def signed(self, note: Note) -> str:
        return f"{note.author} ({note.whose}), {note.updated_at:%d %b %Y, %H:%M}" if note.pk else ""


def save_notes(request: HttpRequest, formset: Any) -> None:
    """Through the service, which signs them. The three lists are what the admin's history reads."""
    author, now = request.user.get_username(), clock.now()
    formset.new_objects, formset.changed_objects, formset.deleted_objects = [], [], []
    for form in filter(InlineNote.has_changed, formset):
        note, typed = form.instance, form.cleaned_data
        try:
            if not note.pk:
                note = notes.add(formset.instance.pk, typed["text"], author=author, by_operator=True, now=now)
                formset.new_objects.append(note)
            elif "text" in form.changed_data:
                formset.changed_objects.append((notes.edit(note, typed["text"], author, now), ["text"]))
        except Refused as error:
            messages.error(request, f"{error} This was not saved: {typed['text']}")
        if typed["archive"] and note.pk:
            notes.delete(note, author, now)
            formset.deleted_objects.append(note)
