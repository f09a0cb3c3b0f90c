"""Joins a model to tools. It knows nothing of Django, Vast.ai or Filecoin."""

import json
import logging
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

logger = logging.getLogger(__name__)

MOST_MODEL_CALLS, MOST_TOOL_CALLS = 8, 40
ARGUMENTS_LIMIT, RESULT_LIMIT = 10_000, 12_000  # characters
EMPTY = "its replies were empty"
CUT = (
    "its reply reached the limit on length before it was finished. Choose a model that thinks less, or a larger window"
)
IN_TEXT = (
    "its server left thoughts or a tool call in the reply's text, so the reply was not used. Turn on the server's "
    "parsers for this model (llama.cpp: --jinja; vLLM: --tool-call-parser and --reasoning-parser)"
)
WASTED = (EMPTY, CUT, IN_TEXT)  # Unlike an outage, these failures cost money and tend to recur.
NUDGE = "Your reply was empty. Call a tool, or say why nothing should be done."


class ModelError(Exception):
    """The model gave no usable reply."""


class ToolError(Exception):
    """A tool declines the call. The model gets the error's text."""


class Repeatable(str):
    """Marks the result of a tool with effects as one whose call may be repeated: it was refused, or has more to do."""


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: str  # JSON


@dataclass(frozen=True, slots=True)
class Thought:
    """The reasoning and signatures that came with a reply's calls. Its provider wants them back unchanged."""

    fields: dict[str, Any]
    call_fields: dict[int, dict[str, Any]]  # by the call's position
    tokens: int


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str = ""  # the call that a tool's message answers
    thought: Thought | None = None


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any], str]
    changes: bool = False  # The tool has effects, so a repeated call is not run, even with another `reason`.


Model = Callable[[Sequence[Message], Sequence[Tool]], Message]


@dataclass(slots=True)
class Loop:
    """`run` adds to `messages`, which are a valid history whenever the model is called."""

    model: Model
    tools: Sequence[Tool]
    messages: list[Message]
    on_reply: Callable[[Message], object] = lambda reply: None  # called before the reply's tool calls are run
    on_message: Callable[[Message], object] = lambda message: None  # called for each message that is added
    fatal: tuple[type[Exception], ...] = ()  # these end the loop; a tool's other exceptions become results
    tool_calls: int = 0
    _results: dict[tuple[str, str], str] = field(default_factory=dict)

    def run(self, most: int = MOST_MODEL_CALLS) -> None:
        """Call the model and its tools until it calls no tool, or a cap is reached. Raises ModelError."""
        for turn in range(most):
            reply = self.model(self.messages, self.tools)
            if not reply.calls and not reply.text.strip():
                if self.tool_calls:
                    return  # Some models have nothing to add to their calls.
                if turn:
                    raise ModelError(EMPTY)
                self.add(Message("user", NUDGE))
                continue
            calls = self._with_ids(reply.calls)
            self.add(replace(reply, calls=tuple(map(_well_formed, calls))))
            self.on_reply(reply)
            for call in calls:
                self.add(Message("tool", _cut(self._answer(call)), call_id=call.id))
            if not calls or self.tool_calls >= MOST_TOOL_CALLS:
                return

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.on_message(message)

    def _with_ids(self, calls: Sequence[Call]) -> list[Call]:
        used, named = {call.id for message in self.messages for call in message.calls}, []
        for call in calls:
            sound = re.fullmatch(r"[!-~]+", call.id) and call.id not in used
            named.append(call if sound else replace(call, id=uuid.uuid4().hex[:9]))
            used.add(named[-1].id)
        return named

    def _answer(self, call: Call) -> str:
        if self.tool_calls >= MOST_TOOL_CALLS:
            return f"Error: not run, since a turn allows {MOST_TOOL_CALLS} tool calls."
        self.tool_calls += 1
        try:
            return self._execute(call)
        except self.fatal:
            raise
        except ToolError as error:
            return f"Error: {error}"
        except Exception as error:
            logger.exception("The tool %s failed.", call.name)
            return f"Error: {call.name} failed ({type(error).__name__}: {error})."

    def _execute(self, call: Call) -> str:
        tool = next((tool for tool in self.tools if tool.name == call.name), None)
        if not tool:
            raise ToolError(f"There is no such tool. Choose from {', '.join(tool.name for tool in self.tools)}.")
        try:
            arguments = tool.arguments.model_validate(_parse(call.arguments))
        except ValidationError as error:
            raise ToolError("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())) from None
        if not tool.changes:
            return tool.run(arguments)
        key = (tool.name, repr(arguments.model_dump(exclude={"reason"})))
        if key in self._results:
            return f"You have already made this call, so it was not run again. {self._results[key]}"
        self._results[key] = "It failed."  # Set first, since a call that fails may still have changed something.
        try:
            result = self._results[key] = tool.run(arguments)
        except ToolError:
            del self._results[key]
            raise
        if isinstance(result, Repeatable):
            del self._results[key]
        return result


def _parse(arguments: str) -> dict[str, Any]:
    if len(arguments) > ARGUMENTS_LIMIT:
        raise ToolError(f"The arguments are over {ARGUMENTS_LIMIT:,} characters long.")
    try:
        parsed = json.loads(arguments.strip() or "{}")
        # Python's parser accepts JSON that providers refuse, so check that it can be written strictly.
        json.dumps(parsed, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise ToolError("The arguments must be one valid JSON object.")
    return {name: value for name, value in parsed.items() if value is not None}


def _well_formed(call: Call) -> Call:
    """The call with a valid name and arguments. Providers refuse any history that holds a malformed call."""
    try:
        arguments = json.dumps(_parse(call.arguments), ensure_ascii=False)
    except ToolError:
        arguments = "{}"
    return Call(call.id, call.name if re.fullmatch(r"[A-Za-z_][\w-]{0,63}", call.name, re.A) else "unknown", arguments)


def _cut(result: str) -> str:
    if not result.strip():
        return "(Nothing.)"
    return result if len(result) <= RESULT_LIMIT else f"{result[:RESULT_LIMIT]}\n(The rest is left out.)"
