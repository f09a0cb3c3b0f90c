"""Checks on what people and the agent write. Each refusal's text is fit to show them."""

import re
from datetime import UTC, datetime

from django.conf import settings

from fleet.scrub import hide, secrets_in

AGENT = "agent"
NAME_LIMIT = 150
LARGEST_ID = 2**63 - 1
LAST_MOMENT = datetime(9999, 1, 1, tzinfo=UTC)
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Refused(Exception):
    """The request cannot be carried out as things stand."""


class Invalid(Refused):
    """The request could never be carried out as it was made."""


def checked(text: str, limit: int, noun: str, *, optional: bool = False) -> str:
    """Return the text as it was written, but with our own secrets hidden. Raises Invalid."""
    if len(text) > limit:
        raise Invalid(f"The {noun} has {len(text):,} characters; the limit is {limit:,}.")
    if found := UNSTORABLE.search(text):
        raise Invalid(f"The {noun} has a character that cannot be stored: U+{ord(found[0]):04X}.")
    if not any(map(visible, "".join(text.split()))):
        if optional:
            return ""
        raise Invalid(f"The {noun} is empty.")
    return hide(text, {*settings.SECRETS, *secrets_in(settings.WORKER_ENV)})


def visible(letter: str) -> bool:
    """The whole emoji range counts as visible, since phones have emoji that are newer than Python's tables."""
    return letter.isprintable() or "\U0001f000" <= letter <= "\U0001faff"


def check_machine_id(machine_id: int) -> None:
    if not 1 <= machine_id <= LARGEST_ID:
        raise Invalid(f"A machine id is a whole number from 1 to {LARGEST_ID}.")


def to_come(moment: datetime | None, now: datetime) -> datetime | None:
    """Check that an expiry lies in the future, and return it in UTC. A time with no zone is taken as UTC."""
    moment = moment and moment.replace(tzinfo=moment.tzinfo or UTC)
    if moment and not now < moment < LAST_MOMENT:
        raise Invalid("The expiry must be in the future, and before the year 9999.")
    return moment and moment.astimezone(UTC)


def gist(text: str) -> str:
    """Two texts have the same gist if they differ only in case, spacing or a closing mark."""
    return " ".join(text.casefold().split()).rstrip(".!。")
