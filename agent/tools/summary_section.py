"""The agent's own section of the summary. It is stored, so it survives each rewrite of the file."""

from datetime import datetime

from agent.llm.loop import ToolError
from agent.models import Memory
from agent.text import clean

MOST_LINES, LINE_LENGTH = 10, 200


def rewrite(text: str, now: datetime) -> None:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) > MOST_LINES or any(len(line) > LINE_LENGTH for line in lines):
        raise ToolError(f"Your section holds {MOST_LINES} lines of {LINE_LENGTH} characters. Nothing was changed.")
    section = "\n".join(clean(line, LINE_LENGTH) for line in lines)
    Memory.objects.update_or_create(pk=1, defaults={"section": section, "section_at": now})


def edit(old: str, new: str, now: datetime) -> None:
    """An empty `old` adds a line."""
    section = Memory.get().section
    if old and (count := section.count(old)) != 1:
        raise ToolError(f"The old text must occur once, but occurs {count} times. Your section reads:\n{section}")
    rewrite(section.replace(old, new) if old else f"{section}\n{new}", now)
