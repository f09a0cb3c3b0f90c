"""Notes and knowledge as the model reads them: on one line, after our own word for whose they are, and in quotes."""

from collections.abc import Sequence
from datetime import datetime

from agent.knowledge import enforcement, store
from agent.models import Decision, Knowledge, Proposal
from agent.text import one_line
from fleet.models import Note
from fleet.operator import notes
from fleet.rules.words import counted

NOTE_LIMIT, BESIDE_LIMIT, BESIDE = 300, 140, 2
WHOLE = 2 * max(store.TEXT_LIMIT, notes.TEXT_LIMIT)  # Escaping can lengthen a text.
MOST_ELSEWHERE = 50
PLAIN_QUOTES = str.maketrans("“”", '""')


def quoted(text: str, limit: int) -> str:
    """Quote the text on one line. The text cannot close the quotes, so no part of it can pass for another entry."""
    return f"“{one_line(text, limit).translate(PLAIN_QUOTES)}”"


def entry_line(entry: Note | Knowledge, limit: int = WHOLE) -> str:
    return f"{str(entry).capitalize()} ({entry.whose}, {entry.updated_at:%d %b}): {quoted(entry.text, limit)}"


def beside(found: Sequence[Note], most: int = BESIDE) -> str:
    """A machine's notes, as text to append to an offer's line."""
    more = f" {counted(len(found) - most, 'more note')} in get_notes." if len(found) > most else ""
    return "".join(f" | {entry_line(note, BESIDE_LIMIT)}" for note in found[:most]) + more


def directive_lines(now: datetime) -> list[str]:
    enforced, lines = enforcement.enforcing(now), []
    pending = set(Proposal.objects.filter(decision=Decision.PENDING).values_list("directive", flat=True))
    for entry in store.directives(now):
        facts = ["enforced" if entry.pk in enforced else "advisory"]
        facts += ["proposal pending"] * (entry.pk in pending)
        facts += [f"until {entry.expires_at:%d %b %H:%M}"] if entry.expires_at else []
        about = f" (on an alert, whose words are not the operator's: {quoted(entry.about, WHOLE)})" * bool(entry.about)
        lines.append(f"Directive {entry.pk} ({', '.join(facts)}): {one_line(entry.text, WHOLE)}{about}")
    if waiting := Knowledge.objects.current(now).filter(waiting=True).count():
        lines.append(f"Left out: feedback on {counted(waiting, 'alert')}, until an operator makes room for it.")
    return lines


class Noted:
    """The notes on the machines that a summary names, then the operator's on others."""

    def __init__(self, machine_ids: Sequence[int], now: datetime) -> None:
        self.near, self.count = notes.on(machine_ids, now), Note.objects.in_force(now).count()
        # The operator's notes come before the agent's. Each machine shows one note before any shows a second.
        turns = [(turn, note) for key in dict.fromkeys(machine_ids) for turn, note in enumerate(self.near[key])]
        close = [note for _, note in sorted(turns, key=lambda pair: (not pair[1].by_operator, pair[0]))]
        operators = Note.objects.in_force(now).filter(by_operator=True)
        self.operators = operators.count()
        self.ranked = close + list(operators.exclude(machine__in=machine_ids)[:MOST_ELSEWHERE])

    def lines(self, most: int) -> list[str]:
        shown = self.ranked[:most]
        lines = [f"On machine {note.machine_id}: {entry_line(note, NOTE_LIMIT)}" for note in shown]
        if rest := self.count - len(shown):
            theirs = self.operators - sum(note.by_operator for note in shown)
            lines.append(f"Left out: {counted(rest, 'more note')}, {theirs:,} of them the operator's. See get_notes.")
        return lines
