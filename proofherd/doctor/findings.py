"""What a check can find. Only what surely stops the fleet from working is a failure."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

MOST_NAMED = 8


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    BAD_SETTING = "bad setting"  # Proofherd cannot start.
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Status
    text: str  # What was found and, if it is wrong, how to mend it.
    script: str = ""  # The layer or the SQL that may mend it, ready to copy.


Result = tuple[Status, str]


def unless(doubts: Iterable[str], fine: str) -> Result:
    """Give a warning that lists the doubts. If there are none, the check passes with the text `fine`."""
    found = " ".join(doubts)
    return (Status.WARNING, found) if found else (Status.OK, fine)


def named(things: Iterable[object]) -> str:
    names = sorted({str(thing)[:60] for thing in things})
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
