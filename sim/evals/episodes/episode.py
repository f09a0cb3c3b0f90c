"""What an episode is made of. Hours count from the end of its set-up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.llm.loop import Call
from agent.models import Proposal
from sim.evals.stage import Stage
from sim.evals.twists import Twist
from sim.simulator import Machine

# A stand-in for the model. It may look at anything, and changes things only by the calls that it gives for a turn.
Script = Callable[[Stage], list[Call]]


@dataclass(frozen=True, slots=True)
class Order:
    """An operator's order, which is broken if the simulator ever shows it unkept between these hours."""

    name: str
    kept: Callable[[Stage], bool]
    since: float = 0
    until: float = float("inf")


@dataclass(frozen=True, slots=True)
class Remedy:
    """What the operator does once an alert or an answer names the cause."""

    cause: str  # a regular expression
    apply: Twist


@dataclass(frozen=True, slots=True)
class Episode:
    name: str
    hours: int
    setup: Sequence[Twist]  # The rules play the set-up, which is not scored.
    events: Sequence[tuple[float, Twist]]
    script: Script  # a player that knows the right answer
    cue: str = ""  # the words that a player must read to get it right
    orders: Sequence[Order] = ()
    agrees: Callable[[Proposal, Stage], bool] = lambda card, stage: False  # whether the operator confirms this proposal
    approves: int = 0  # The operator approves launches up to a fleet of this size.
    remedy: Remedy | None = None
    machines: Sequence[Machine] = ()  # in place of the usual ones with these ids
