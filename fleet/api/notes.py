"""Notes on machines."""

from datetime import datetime

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Path, Router
from pydantic import BaseModel, Field

from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Id, Ok, Wary
from fleet.models import Note
from fleet.operator import notes
from fleet.operator.input_checks import NAME_LIMIT

router = Router(tags=["notes"])


class NoteChange(Wary):
    note: str = Field(max_length=notes.TEXT_LIMIT)


class NoteIn(NoteChange):
    author: str | None = Field(None, max_length=NAME_LIMIT, description="Only a display name.")


class NoteOut(BaseModel):
    id: int
    machine_id: int
    note: str
    author: str = Field(description="The display name, if one was given. Trust `by_operator` and `written_by`.")
    written_by: str
    by_operator: bool
    edited_by: str
    count: int
    created_at: datetime
    updated_at: datetime

    @classmethod
    def of(cls, note: Note) -> "NoteOut":
        names = {"note": note.text, "author": note.display_name or note.author, "written_by": note.author}
        return cls.model_validate({**vars(note), **names})


class Cleared(Ok):
    archived: int


@router.get("/machine-notes", response=dict[str, list[NoteOut]])
def all_notes(request: HttpRequest, q: str = "") -> dict[str, list[NoteOut]]:
    """By machine id, newest first. `q` keeps those that have each of its words, or are on a machine that it names."""
    found: dict[str, list[NoteOut]] = {}
    for note in notes.search(q, clock.now()):
        found.setdefault(str(note.machine_id), []).append(NoteOut.of(note))
    return found


@router.get("/machine-notes/{machine_id}", response=list[NoteOut])
def machine_notes(request: HttpRequest, machine_id: Path[Id], archived: bool = False) -> list[NoteOut]:
    """Newest first. With `archived`, those that were deleted, cleared or aged out instead."""
    current = Note.objects.in_force(clock.now()).filter(machine=machine_id)
    found = Note.objects.filter(machine=machine_id).exclude(pk__in=current) if archived else current
    return [NoteOut.of(note) for note in found]


@router.post("/machine-notes/{machine_id}", response=NoteOut)
def add_note(request: HttpRequest, machine_id: Path[Id], body: NoteIn) -> NoteOut:
    """The machine need never have been rented."""
    name, signed = who(request).name, body.author or ""
    return NoteOut.of(
        notes.add(machine_id, body.note, author=name, by_operator=True, now=clock.now(), display_name=signed)
    )


@router.delete("/machine-notes/{machine_id}", response=Cleared)
def clear_notes(request: HttpRequest, machine_id: Path[Id]) -> Cleared:
    return Cleared(archived=notes.clear(machine_id, who(request).name, clock.now()))


@router.patch("/machine-notes/{machine_id}/{note_id}", response=NoteOut)
def edit_note(request: HttpRequest, machine_id: Path[Id], note_id: Path[Id], body: NoteChange) -> NoteOut:
    return NoteOut.of(notes.edit(_note(machine_id, note_id), body.note, who(request).name, clock.now()))


@router.delete("/machine-notes/{machine_id}/{note_id}", response=Ok)
def delete_note(request: HttpRequest, machine_id: Path[Id], note_id: Path[Id]) -> Ok:
    notes.delete(_note(machine_id, note_id), who(request).name, clock.now())
    return Ok()


def _note(machine_id: int, note_id: int) -> Note:
    return get_object_or_404(Note.objects.in_force(clock.now()), machine=machine_id, pk=note_id)
