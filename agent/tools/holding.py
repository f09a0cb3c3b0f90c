"""The `hold` tool."""

import re

from pydantic import Field

from agent.knowledge import holds
from agent.llm.loop import ToolError
from agent.text import one_line
from agent.tools.arguments import RESULT_LINE, Arguments
from agent.turn import GROW, Turn
from fleet.operator.input_checks import Refused
from fleet.rules.words import counted


class Keep(Arguments):
    step: str = Field(description='"grow", "remove instance 123", or "remove" for all.')
    entry: str = Field(description="Like directive 3, note 7 or message 12.")
    hours: float = Field(ge=0, allow_inf_nan=False, description=f"At most {holds.MOST_HOURS}. 0 ends your hold.")
    reason: str = ""


def hold(turn: Turn, arguments: Keep) -> str:
    turn.look()
    now = turn.state.now
    if not arguments.hours:
        return f"Ended {counted(holds.end(_named(arguments.step, holds.steps(now)), now), 'hold')}."
    if not (steps := _named(arguments.step, turn.needs)):
        raise ToolError(f"The plan has no such step to hold. It has: {', '.join(sorted(turn.needs)) or 'none'}.")
    try:
        held = [holds.place(step, arguments.entry, arguments.hours, arguments.reason, now) for step in steps]
    except Refused as error:
        raise ToolError(one_line(str(error), RESULT_LINE)) from None
    return one_line(f"{holds.describe(held)} You are asked again then.", RESULT_LINE)


def _named(text: str, needs: set[str]) -> list[str]:
    """Models say stop for remove, and launch for grow."""
    words, ids = set(re.findall(r"[a-z]+", text.lower())), re.findall(r"[0-9]+", text)
    if words & {"grow", "launch", "start", "rent"}:
        return [GROW] * (GROW in needs)
    removals = sorted(needs - {GROW})
    if ids:
        return [need for need in removals if need.rpartition(" ")[2] in ids]
    return removals if words & {"remove", "stop", "destroy", "release", "park"} else []
