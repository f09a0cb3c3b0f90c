"""One machine's notes, as a fragment that any page can embed."""

import re
from typing import Any

from django import forms
from django.db.models import Max
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from fleet import clock
from fleet.access.auth import who
from fleet.models import Note, locked
from fleet.models.notes import NoteQuerySet
from fleet.operator import machine_ids, notes
from fleet.operator.input_checks import LARGEST_ID, Invalid, check_machine_id
from fleet.rules.words import counted
from fleet.views.asking import cleaned
from fleet.views.questions import Ask, change_or_ask, check_version
from fleet.views.replies import change, page_of, reading

ORDER = ("-by_operator", "-id")
ARCHIVED, UNDO_SECONDS = "archived notes", 600


class Counted(forms.Form):
    newest = forms.IntegerField(required=False, min_value=1, max_value=LARGEST_ID)


@reading
def of_machine(request: HttpRequest, machine_id: int) -> HttpResponse:
    if not 1 <= machine_id <= LARGEST_ID:
        raise Http404
    found = Note.objects.in_force(clock.now()).filter(machine=machine_id)
    page, last = page_of(request, found.order_by(*ORDER)), undoable(request)
    context = {
        "machine_id": machine_id,
        "notes": page,
        "count": page.paginator.count,
        "more": page.paginator.count - len(page),
        "archived": last if last and last["machine_id"] == machine_id else None,
        **found.aggregate(newest=Max("id")),
    }
    return render(request, "fleet/machine_notes.html", context)


@change_or_ask
def add(request: HttpRequest) -> str:
    return write(request, request.POST.get("machine", ""), request.POST.get("text", ""))[1]


def write(request: HttpRequest, machine: str, text: str) -> tuple[Note, str]:
    """For the console and the admin. Returns the note and the receipt. Raises Refused or Ask."""
    meant = request.POST.get("meant")
    machine_id = machine_ids.parse(meant or machine)
    if not meant and (mistake := machine_ids.mistake(machine_id)):
        raise Ask(mistake.question, answers=mistake.answers)
    note, new = notes.add_once(machine_id, text, who(request).name, clock.now())
    return note, added(note, new)


def added(note: Note, new: bool) -> str:
    if new:
        return f"Note added to machine {note.machine_id}."
    return f"Your {note} on machine {note.machine_id} already says that, so it was not added again."


@change_or_ask
def edit(request: HttpRequest, note_id: int) -> str:
    with locked():
        return rewrite(request, get_object_or_404(Note, pk=note_id), request.POST.get("text", ""))


def rewrite(request: HttpRequest, note: Note, text: str) -> str:
    """For the console and the admin. Returns the receipt. Raises Refused or Ask."""
    if not note.archived_at:
        check_version(request, note.version, note, note.edited_by, note.text, text)
    before = note.text
    notes.edit(note, text, who(request).name, clock.now())
    return "Nothing was changed." if note.text == before else "Note saved."


@change
def delete(request: HttpRequest, note_id: int) -> str:
    note = get_object_or_404(Note, pk=note_id)
    if _archive(request, note.machine_id, Note.objects.filter(pk=note_id)):
        return "Note archived."
    return "That note was already archived."


@change
def clear(request: HttpRequest, machine_id: int) -> str:
    """It archives only the notes that the page counted: those that match its search, and were there by then."""
    check_machine_id(machine_id)
    now, newest = clock.now(), cleaned(Counted(request.POST))["newest"] or LARGEST_ID
    count = _archive(request, machine_id, notes.search(request.POST.get("q", ""), now).filter(id__lte=newest))
    left = Note.objects.in_force(now).filter(machine=machine_id).count()
    others = f" Machine {machine_id} still has {counted(left, 'note')}." if left else ""
    return f"Archived {counted(count, 'note')}.{others}"


@change
def restore(request: HttpRequest) -> str:
    if not re.fullmatch(r"[0-9]{1,18}(,[0-9]{1,18})*", typed := request.POST.get("notes", "")):
        raise Invalid("Name the notes to restore by their ids, with commas between them.")
    count = notes.restore(Note.objects.filter(pk__in=typed.split(",")))
    request.session.pop(ARCHIVED, None)
    return f"Restored {counted(count, 'note')}." if count else "Those notes were already restored."


def _archive(request: HttpRequest, machine_id: int, chosen: NoteQuerySet) -> int:
    with locked():
        keys = list(chosen.filter(machine=machine_id, archived_at=None).values_list("id", flat=True))
        notes.archive(Note.objects.filter(pk__in=keys), who(request).name, clock.now())
    if keys:
        request.session[ARCHIVED] = {"machine_id": machine_id, "notes": keys, "at": timezone.now().timestamp()}
    return len(keys)


def undoable(request: HttpRequest) -> dict[str, Any] | None:
    """What this login archived last, if that was recent. The time is real time, even in the demo."""
    last: dict[str, Any] | None = request.session.get(ARCHIVED)
    return last if last and timezone.now().timestamp() - last["at"] < UNDO_SECONDS else None
