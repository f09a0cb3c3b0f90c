"""The operator's words that a hold or a proposal may rest on. Nothing that a stranger or the agent wrote is one."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from agent.models import Knowledge, Message, Voice
from fleet.models import Note
from fleet.operator.input_checks import Invalid

MESSAGE_LASTS = timedelta(days=7)
NAME = re.compile(r"\W*(directive|note|message)\W*(?:no|id)?\W*([0-9]{1,18})\W*", re.IGNORECASE)

Entry = Knowledge | Note | Message


def name_of(entry: Entry) -> str:
    return f"message {entry.pk}" if isinstance(entry, Message) else str(entry)


def find(name: str, now: datetime) -> Entry | None:
    """Find an entry by a name like "note 7". Returns None unless the entry is in force."""
    parts = NAME.fullmatch(name)
    return next(_in_force([f"{parts[1].lower()} {parts[2]}"], now), None) if parts else None


def standing(names: Collection[str], now: datetime) -> dict[str, Entry]:
    """The entries that have exactly these names and are in force."""
    return {name_of(entry): entry for entry in _in_force(names, now)}


def _in_force(names: Collection[str], now: datetime) -> Iterator[Entry]:
    def keys(kind: str) -> list[int]:
        return [int(name.split()[1]) for name in names if name.startswith(kind)]

    yield from Knowledge.objects.in_force(now).filter(pk__in=keys("directive"), by_operator=True)
    yield from Note.objects.in_force(now).filter(pk__in=keys("note"), by_operator=True)
    yield from Message.objects.filter(pk__in=keys("message"), voice=Voice.OPERATOR, created_at__gt=now - MESSAGE_LASTS)


def get(name: str, now: datetime) -> Entry:
    if entry := find(name, now):
        return entry
    raise Invalid(
        f"{name[:40]!r} is not an operator's directive or note in force, nor their message from the last "
        f"{MESSAGE_LASTS.days} days. Name one like this: directive 3, note 7, message 12."
    )


def end_of(entry: Entry) -> datetime | None:
    if isinstance(entry, Message):
        return entry.created_at + MESSAGE_LASTS
    return entry.expires_at if isinstance(entry, Knowledge) else None
