"""The word that pages show for a rental. Its phase alone would call a dead worker "working"."""

from datetime import datetime
from typing import NamedTuple

from curio.types import HEARTBEAT_FRESH
from fleet import snapshot
from fleet.models import Instance
from fleet.rules.faults import Fault
from fleet.rules.lifecycle import Phase
from fleet.rules.state import InstanceState


class Condition(NamedTuple):
    word: str
    tone: str  # a class of proofherd.css

    def __str__(self) -> str:
        return self.word


NOT_HEARD = Condition("not heard", "warning")


def judged(view: InstanceState, now: datetime, fault: Fault | None, *, held: bool) -> Condition:
    """Judges a rental from what the rules know of it."""
    working = view.phase == Phase.WORKING
    if held:
        return Condition("held" if working else f"{view.phase}, held", "warning")
    if working and not view.is_live(now):
        return NOT_HEARD
    if fault:
        return Condition("failing" if working else view.phase, "warning")
    return Condition(view.phase, view.phase)


def of_row(row: Instance, now: datetime) -> Condition:
    """Judges a rental from its row alone, for a list. The stored heartbeat is as old as the monitor's last pass."""
    silent = now - (row.heartbeat_at or row.phase_since) > max(HEARTBEAT_FRESH, snapshot.STALE)
    if row.ours and row.phase == Phase.WORKING and silent:
        return NOT_HEARD
    return Condition("not rented" if row.phase == Phase.LOST else row.phase, row.phase)
