"""Notes on machines."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from fleet import clock
from fleet.access.auth import is_operator
from fleet.admin.base import excerpt, machine_link
from fleet.admin.current import current
from fleet.admin.edited import EditedAdmin, show_stored
from fleet.admin.readable import moment
from fleet.admin.served import ServedAdmin, Verbatim
from fleet.models import Note
from fleet.models.notes import Entry, NoteQuerySet
from fleet.operator import notes
from fleet.operator.input_checks import Invalid, Refused, checked
from fleet.rules.words import counted
from fleet.views.notes import ORDER, added, rewrite, write
from fleet.views.questions import overtaken

NOTES_SHOWN = 50


@admin.display(description="written by", ordering="author")
def written_by(entry: Entry) -> str:
    writer = entry.author if entry.by_operator else "the agent"
    if getattr(entry, "imported", False):
        writer = f"{entry.author} (imported)"
    return f"{writer}, edited by {entry.edited_by}" if entry.edited_by else writer


class NewNote(forms.ModelForm):  # type: ignore[type-arg]
    on_machine = forms.CharField(label="Machine id", help_text="It need never have been rented.")


@admin.register(Note)
class NoteAdmin(EditedAdmin, ServedAdmin):
    editable = ("text",)
    actions = ("archive", "clear", "restore")
    list_display = ("id", machine_link(), excerpt("text"), written_by, "updated_at", "archived_at")
    list_filter = (
        current(
            current=("In force", lambda rows, now: rows.in_force(now)),
            archived=("Archived", lambda rows, now: rows.exclude(archived_at=None)),
        ),
        "by_operator",
    )
    labels = {"id": "note", "count": "times written", "display_name": "signed"}
    search_fields = ("text",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_operator(request)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        if not (words := search_term.strip()):
            return queryset, False
        try:
            found = notes.matching(words)
        except Invalid:  # It is too long, or has a character that no note can hold.
            return queryset.none(), False
        names = Q(author__icontains=words) | Q(display_name__icontains=words) | Q(edited_by__icontains=words)
        return queryset.filter(found | names), False

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return super().get_fields(request, obj) if obj else ("on_machine", "text")

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **options: Any) -> Any:
        return super().get_form(request, obj, change, **(options if obj else {**options, "form": NewNote}))

    def console_path(self, note: Note) -> str:
        return f"/machines/{note.machine_id}"

    def serve(self, request: HttpRequest, row: Note | None, typed: dict[str, Any]) -> Note:
        text = typed["text"]
        note, receipt = (row, rewrite(request, row, text)) if row else write(request, typed["on_machine"], text)
        messages.success(request, receipt)
        return note

    @admin.action(description="Archive", permissions=["change"])
    def archive(self, request: HttpRequest, chosen: NoteQuerySet) -> None:
        now = clock.now()
        if not (count := notes.archive(chosen, request.user.get_username(), now)):
            return messages.info(request, "Those notes were already archived.")
        those = reverse("admin:fleet_note_changelist", query={"show": "archived", "archived_at": now.isoformat()})
        receipt = 'Archived {}. To undo that, tick <a href="{}">what was archived</a> and choose Restore.'
        return messages.success(request, format_html(receipt, counted(count, "note"), those))

    @admin.action(description="Archive all of this list's notes on these machines", permissions=["change"])
    def clear(self, request: HttpRequest, chosen: NoteQuerySet) -> None:
        """Notes that the search or a filter hides are left alone."""
        listed = self.get_changelist_instance(request).get_queryset(request)
        machines = {note.machine_id for note in chosen}
        self.archive(request, Note.objects.in_force(clock.now()).filter(pk__in=listed, machine__in=machines))

    @admin.action(description="Restore", permissions=["change"])
    def restore(self, request: HttpRequest, chosen: NoteQuerySet) -> None:
        messages.success(request, f"Restored {counted(notes.restore(chosen), 'note')}.")


class InlineNote(forms.ModelForm):  # type: ignore[type-arg]
    text = Verbatim(label="Note", widget=forms.Textarea({"rows": 2, "aria-label": "Note"}), show_hidden_initial=True)
    archive = forms.BooleanField(required=False, widget=forms.CheckboxInput({"aria-label": "Archive"}))

    def clean_text(self) -> str:
        try:
            text = checked(self.cleaned_data["text"], notes.TEXT_LIMIT, "note")
        except Refused as error:
            raise forms.ValidationError(str(error)) from None
        note, opened = self.instance, self.data.get(self["text"].html_initial_name, self.instance.text)
        if (
            note.pk
            and "text" in self.changed_data
            and note.text.splitlines() not in map(str.splitlines, (opened, text))
        ):
            show_stored(self, "text")
            raise forms.ValidationError(overtaken(note, note.edited_by, note.text, text).html())
        return text


class LatestNotes(forms.BaseInlineFormSet):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.is_bound:
            self.queryset: Any = self.queryset.in_force(clock.now()).order_by(*ORDER)[:NOTES_SHOWN]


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
        if not note.pk:
            return ""
        edited = format_html("<br>Edited by {}, {}", note.edited_by, moment(note.updated_at)) if note.edited_by else ""
        return format_html("{} ({}), {}{}", note.author, note.whose, moment(note.created_at), edited)


def save_notes(request: HttpRequest, formset: Any) -> None:
    """Through the service, which signs them. The three lists are what the admin's history reads."""
    author, now = request.user.get_username(), clock.now()
    formset.new_objects, formset.changed_objects, formset.deleted_objects = [], [], []
    for form in filter(InlineNote.has_changed, formset):
        note, typed = form.instance, form.cleaned_data
        try:
            if not note.pk:
                note, new = notes.add_once(formset.instance.pk, typed["text"], author, now)
                formset.new_objects += [note] * new
                messages.success(request, added(note, new))
            elif "text" in form.changed_data:
                formset.changed_objects.append((notes.edit(note, typed["text"], author, now), ["text"]))
                messages.success(request, f"Saved {note}.")
        except Refused as error:
            messages.error(request, f"{error} This was not saved: {typed['text']}")
        if typed["archive"] and note.pk:
            notes.delete(note, author, now)
            formset.deleted_objects.append(note)
            messages.success(request, f"Archived {note}. It can be restored from the list of notes.")
