"""One change to the fleet, as planned or asked for."""

from dataclasses import dataclass

from fleet.rules import drain
from fleet.rules.faults import Fault
from fleet.rules.lifecycle import AskedToLeave, AskedToRestart, AskedToStart, Cause, Event, Kind
from fleet.rules.state import InstanceState
from vast import Offer

ADDS = (Kind.LAUNCH, Kind.START)
REMOVES = (Kind.STOP, Kind.DESTROY)
# Steps with these causes are taken in any mode, even when paused, and whatever is pinned.
OUTRANK = {
    Cause.HALT: "A halt outranks the mode, pins and every rule that could hold it up.",
    Cause.STORAGE: "Saving the cluster's storage index and sectors outranks the mode and pins.",
}


@dataclass(frozen=True, slots=True)
class Step:
    kind: Kind
    cause: Cause
    reason: str
    instance: InstanceState | None = None
    offer: Offer | None = None
    fault: Fault | None = None
    reboot: bool = True  # whether a restart reboots the whole container, or restarts only Curio

    @property
    def urgent(self) -> bool:
        """Whether the monitor takes this step at once, because it needs no judgment and waiting costs money."""
        return self.kind not in ADDS and self.cause in (Cause.FAULT, Cause.LIMIT, Cause.HOLD, Cause.PROBE, *OUTRANK)

    def event(self, *, drains: bool = False, halted: bool = False) -> Event:
        """The lifecycle event that this step causes, once the gate has allowed it."""
        if self.kind == Kind.START:
            return AskedToStart(probe=self.cause == Cause.PROBE, scout=self.cause == Cause.SCOUT)
        if self.kind == Kind.RESTART:
            return AskedToRestart(self.reboot)
        return AskedToLeave(self.kind, self.cause, drain.deadline(self.cause) if drains else None, halted)

    @property
    def target(self) -> str:
        if self.offer:
            return f"offer {self.offer.id}"
        return self.instance.name if self.instance else ""
