"""The tools for notes, lessons, stances and proposals. None can touch an operator's entry or the policy."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agent.knowledge import proposals, remarks, store
from agent.llm.loop import Tool, ToolError
from agent.models import Knowledge, Proposal
from agent.text import one_line
from agent.tools.arguments import Arguments, Id, as_text
from agent.turn import Turn
from fleet.gate import scheduling
from fleet.machines import stances
from fleet.models import Machine, Note, current_policy, locked
from fleet.operator import notes
from fleet.operator.input_checks import AGENT, Refused
from fleet.rules.state import Stance
from fleet.rules.words import counted

# What the summary shows whole.
TEXT_LIMIT = 300
NOTES_SHOWN, RESULT_LIMIT = 20, 800
HOURS_IN_A_YEAR = 8760
OWN_ENTRY = re.compile(r"\W*(note|lesson)\W*([0-9]{1,18})\W*", re.IGNORECASE)


class OnMachine(Arguments):
    machine_id: Id


class NewNote(OnMachine):
    note: str = Field(max_length=notes.TEXT_LIMIT)


class Lesson(Arguments):
    text: str = Field(max_length=TEXT_LIMIT)


class NewStance(OnMachine):
    stance: Literal["prefer", "neutral", "avoid", "blocked"]
    reason: str = Field(min_length=1)
    hours: float = Field(24, gt=0, le=stances.AGENTS_LONGEST / timedelta(hours=1))


class Propose(Arguments):
    directive_id: Id = 0
    message_id: Id = Field(0, description="The operator's message, in place of a directive.")
    setting: str = Field(description="Like max_dph, target_rate, paused, offer_filter; or stance; or instance.")
    value: Annotated[str, BeforeValidator(as_text)] = Field(
        description="For offer_filter, a condition to add. For instance: stop, start, restart, destroy."
    )
    machine_id: Id = Field(0, description="Only for a stance.")
    instance_id: Id = 0
    hours: float = Field(0, ge=0, le=HOURS_IN_A_YEAR, description="How long the change lasts, if it should end.")
    start: str = Field("", description="If not now. Like: monday 9:00, in the operator's time_zone.")
    end: str = ""
    weekly: str = Field("", description="Like: Sat-Sun, or weekdays 22:00-06:00.")


class Revise(Arguments):
    entry: str = Field(description="Like note 7 or lesson 3.")
    text: str = Field("", max_length=TEXT_LIMIT, description="Leave it out to retire the entry.")


class MemoryTools:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    def tools(self) -> list[Tool]:
        changing: list[tuple[str, str, type[Arguments], Callable[[Any, datetime], str]]] = [
            ("add_note", "Keep a remark on one machine.", NewNote, add_note),
            ("remember", "Keep a lesson about the whole fleet.", Lesson, remember),
            ("revise", "Correct or retire a note or lesson of your own.", Revise, revise),
            ("set_stance", "Prefer, avoid or block a machine for a while.", NewStance, set_stance),
            ("propose", "Offer the operator a card that carries out their words in one click.", Propose, propose),
        ]
        return [
            Tool("get_notes", "A machine's notes and stance.", OnMachine, self._timed(get_notes)),
            *(Tool(name, about, shape, self._timed(run), changes=True) for name, about, shape, run in changing),
        ]

    def _timed(self, run: Callable[[Any, datetime], str]) -> Callable[[Any], str]:
        def tool(arguments: Any) -> str:
            try:
                return run(arguments, self.turn.outside.clock.now())
            except Refused as error:
                raise ToolError(one_line(str(error), RESULT_LIMIT)) from None

        return tool


def get_notes(arguments: OnMachine, now: datetime) -> str:
    found = notes.on([arguments.machine_id], now)[arguments.machine_id]
    lines = [f"Machine {arguments.machine_id} has {counted(len(found), 'note')}."]
    machine = Machine.objects.filter(id=arguments.machine_id).first()
    if machine and machine.stance_at(now) != Stance.NEUTRAL:
        whose = "the operator's" if machine.stance_by_operator else "the agent's"
        lines.append(f"Stance {machine.stance} ({whose}): {remarks.quoted(machine.stance_reason, TEXT_LIMIT)}")
    lines += map(remarks.entry_line, found[:NOTES_SHOWN])
    return "\n".join(lines + [f"Left out: the last {len(found) - NOTES_SHOWN}."] * (len(found) > NOTES_SHOWN))


def add_note(arguments: NewNote, now: datetime) -> str:
    note = notes.add(arguments.machine_id, arguments.note, author=AGENT, by_operator=False, now=now)
    return f"Kept as {note}." if note.count == 1 else f"You had written that before, as {note}."


def remember(arguments: Lesson, now: datetime) -> str:
    return f"Kept as {store.add(arguments.text, author=AGENT, by_operator=False, now=now)}."


def revise(arguments: Revise, now: datetime) -> str:
    """The old one is retired and a new one kept, so that the record shows both."""
    parts = OWN_ENTRY.fullmatch(arguments.entry)
    rows = Note.objects.in_force(now) if parts and parts[1].lower() == "note" else Knowledge.objects.in_force(now)
    entry = rows.filter(pk=int(parts[2]), by_operator=False, edited_by="").first() if parts else None
    if not entry or (isinstance(entry, Note) and entry.imported):
        raise ToolError(
            "That is no note or lesson of yours that is in force. What an operator wrote or edited is theirs."
        )
    with locked():  # Both or neither.
        if isinstance(entry, Note):
            notes.delete(entry, AGENT, now)
            kept = arguments.text and add_note(NewNote(machine_id=entry.machine_id, note=arguments.text), now)
        else:
            store.retire(entry, AGENT, now)
            kept = arguments.text and remember(Lesson(text=arguments.text), now)
    return f"Retired {entry}. {kept}".strip()


def set_stance(arguments: NewStance, now: datetime) -> str:
    lasts = timedelta(hours=arguments.hours)
    machine = stances.set_agents_stance(arguments.machine_id, Stance(arguments.stance), arguments.reason, now, lasts)
    return f"The stance on {machine} is {machine.stance} until {now + lasts:%d %b %H:%M} UTC."


def propose(arguments: Propose, now: datetime) -> str:
    start, end = scheduling.times(arguments.start, arguments.end, now, current_policy().zone)
    if arguments.hours and not end:
        end = (start or now) + timedelta(hours=arguments.hours)
    proposal = proposals.propose(
        f"message {arguments.message_id}" if arguments.message_id else arguments.directive_id,
        arguments.setting,
        arguments.value,
        now,
        machine_id=arguments.machine_id,
        instance_id=arguments.instance_id,
        starts_at=start,
        expires_at=end,
        weekly=arguments.weekly,
    )
    return proposed(proposal)


def proposed(proposal: Proposal) -> str:
    text = (
        f"Nothing changes until an operator confirms {proposal}: {proposal.change} {proposal.facts.get('effect', '')}"
    )
    return one_line(text, RESULT_LIMIT)
