"""One change to the fleet, as planned or asked for."""

from dataclasses import dataclass
from enum import StrEnum

from fleet.rules.faults import Fault
from fleet.rules.state import InstanceState
from vast import Offer


class Kind(StrEnum):
    LAUNCH = "launch"
    STOP = "stop"
    START = "start"
    RESTART = "restart"
    DESTROY = "destroy"


ADDS = (Kind.LAUNCH, Kind.START)
REMOVES = (Kind.STOP, Kind.DESTROY)


class Cause(StrEnum):
    DEMAND = "demand"
    MINIMUM = "minimum"
    SCOUT = "scout"
    PROBE = "probe"
    IDLE = "idle"
    SURPLUS = "surplus"
    BLOCKED = "blocked"
    CHALLENGE = "challenge"
    ROLLOUT = "rollout"
    FAULT = "fault"
    LIMIT = "limit"
    HOLD = "hold"
    ASKED = "asked"  # not in the plan


@dataclass(frozen=True, slots=True)
class Step:
    kind: Kind
    cause: Cause
    reason: str
    instance: InstanceState | None = None
    offer: Offer | None = None
    fault: Fault | None = None
    reboot: bool = True  # for a restart: the whole container, or only Curio

    @property
    def urgent(self) -> bool:
        """The monitor takes these at once. They leave nothing to judge, and waiting costs money."""
        return self.kind not in ADDS and self.cause in (Cause.FAULT, Cause.LIMIT, Cause.HOLD, Cause.PROBE)

    @property
    def target(self) -> str:
        if self.offer:
            return f"offer {self.offer.id}"
        return self.instance.name if self.instance else ""
