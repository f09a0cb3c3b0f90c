"""The steps that carry out a halt, which is the operator's emergency stop."""

from collections.abc import Iterator

from fleet.rules.lifecycle import FITS, Cause, Kind, Phase
from fleet.rules.state import FleetState, HaltState
from fleet.rules.steps import Step


def halting(state: FleetState, halt: HaltState) -> Iterator[Step]:
    for instance in state.instances:
        life = instance.life
        # A halt does not turn an operator's destroy into a stop.
        ordered = life.leaving == Kind.DESTROY and life.cause == Cause.ORDERED
        kind = Kind.DESTROY if halt.destroy or ordered else Kind.STOP
        settled = life.phase == Phase.DRAINING and life.leaving == kind and life.cause in (Cause.ORDERED, Cause.HALT)
        if instance.id and life.phase in FITS[kind] and (halt.at_once or not settled):
            yield Step(kind, Cause.HALT, f"The fleet is halted, by {halt.author}.", instance)
