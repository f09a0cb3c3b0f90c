"""The one way to write notes on machines. Each function may raise Refused."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Q

from fleet.models import Machine, Note, locked
from fleet.models.notes import NoteQuerySet
from fleet.operator import machine_ids as ids
from fleet.operator.input_checks import NAME_LIMIT, Refused, check_machine_id, checked, gist
from fleet.signals import words_changed

TEXT_LIMIT = 2000
AGENTS_PER_HOUR, AGENTS_PER_MACHINE = 10, 5
TERM = re.compile(r"(?:machine(?:[ _]?id)?[\s#:=]*|#\s+)\d\S*|\S+", re.IGNORECASE)  # "machine 123" is one term.


def add(machine_id: int, text: str, *, author: str, by_operator: bool, now: datetime, display_name: str = "") -> Note:
    check_machine_id(machine_id)
    signed = checked(display_name, NAME_LIMIT, "author", optional=True).strip() if by_operator else ""
    note = Note(
        machine_id=machine_id,
        text=checked(text, TEXT_LIMIT, "note"),
        author=author[:NAME_LIMIT],
        by_operator=by_operator,
        display_name=signed[:NAME_LIMIT],  # Hiding a secret can lengthen it.
        created_at=now,
        updated_at=now,
    )
    with locked():
        Machine.objects.get_or_create(id=machine_id)
        if not by_operator:
            return _add_agents(note, now)
        note.save()
    words_changed.send(Note)
    return note


def add_once(machine_id: int, text: str, author: str, now: datetime) -> tuple[Note, bool]:
    """For pages, where a double click or a reload sends a form twice. Also returns whether the note is new."""
    check_machine_id(machine_id)
    same = {"machine": machine_id, "text": checked(text, TEXT_LIMIT, "note"), "author": author, "by_operator": True}
    with locked():
        if earlier := Note.objects.in_force(now).filter(**same).first():
            return earlier, False
        return add(machine_id, text, author=author, by_operator=True, now=now), True


def _add_agents(note: Note, now: datetime) -> Note:
    own = Note.objects.filter(by_operator=False)
    here = own.in_force(now).filter(machine=note.machine_id, edited_by="")
    if same := next((old for old in here if gist(old.text) == gist(note.text)), None):
        same.count, same.updated_at = same.count + 1, now
        same.save(update_fields=["count", "updated_at"])  # An operator may be editing or archiving it.
        return same
    if own.filter(created_at__gt=now - timedelta(hours=1)).count() >= AGENTS_PER_HOUR:
        raise Refused(f"The agent may add {AGENTS_PER_HOUR} notes an hour. This one was not added.")
    note.save()
    oldest = list(here.order_by("-updated_at", "-id").values_list("id", flat=True)[AGENTS_PER_MACHINE:])
    archive(own.filter(id__in=oldest), note.author, now)
    return note


def edit(note: Note, text: str, author: str, now: datetime) -> Note:
    text = checked(text, TEXT_LIMIT, "note")
    changed = Note.objects.filter(pk=note.pk, archived_at=None).exclude(text=text)
    changed.update(text=text, edited_by=author[:NAME_LIMIT], updated_at=now)
    note.refresh_from_db()
    if note.archived_at:
        raise Refused(f"Note {note.pk} is archived.")
    words_changed.send(Note)
    return note


def archive(notes: NoteQuerySet, author: str, now: datetime) -> int:
    words_changed.send(Note)
    return notes.filter(archived_at=None).update(archived_at=now, archived_by=author[:NAME_LIMIT])


def restore(notes: NoteQuerySet) -> int:
    words_changed.send(Note)
    return notes.exclude(archived_at=None).update(archived_at=None, archived_by="")


def delete(note: Note, author: str, now: datetime) -> None:
    """It is archived, since an action's reason may cite it."""
    archive(Note.objects.filter(pk=note.pk), author, now)


def clear(machine_id: int, author: str, now: datetime) -> int:
    return archive(Note.objects.in_force(now).filter(machine=machine_id), author, now)


def search(words: str, now: datetime) -> NoteQuerySet:
    """Newest first."""
    return Note.objects.in_force(now).filter(matching(words))


def matching(words: str) -> Q:
    """A note matches if its text has each word. A word that names the note's machine need not be in the text."""
    found = Q()
    for term in TERM.findall(checked(words, 200, "search", optional=True)):
        said = Q(*(Q(text__regex="".join(map(_in_either_case, word))) for word in term.split()))
        found &= said | Q(machine=machine_id) if (machine_id := ids.named_by(term)) else said
    return found


def _in_either_case(letter: str) -> str:
    """SQLite folds only ASCII, and so does PostgreSQL in the C locale."""
    return f"(?:{'|'.join(map(re.escape, {letter, letter.lower(), letter.upper()}))})"


def on(machine_ids: Iterable[int], now: datetime) -> dict[int, list[Note]]:
    """Each machine's notes: the operator's first, then the newest."""
    found: dict[int, list[Note]] = defaultdict(list)
    for note in Note.objects.in_force(now).filter(machine__in=set(machine_ids)).order_by("-by_operator", "-id"):
        found[note.machine_id].append(note)
    return found
