"""Calls the model through litellm. Every request passes the size check here."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from django.conf import settings

from agent.llm import replies, tokens, wire
from agent.llm.failures import Filtered, Passing, TooLong, explained
from agent.llm.loop import Message, ModelError, Tool
from agent.llm.provider import litellm
from agent.text import scrub

RETRY_SECONDS = 2
PER_REQUEST = 200  # tokens that a provider adds, to explain tools
LOCAL = ("ollama", "lm_studio", "llamafile", "hosted_vllm")
WINDOWS = tuple(2**power for power in range(11, 16))  # the default window sizes of local servers
REPLY_LIMIT = re.compile(r"max_?(completion_|output_?|new_)?tokens", re.I)
WANTED = re.compile(r"passed back|missing|required", re.I)


def size(messages: Sequence[Message], tools: Sequence[Tool]) -> int:
    return PER_REQUEST + tokens.size(messages) + sum(tokens.count(json.dumps(wire.schema(tool))) for tool in tools)


@dataclass(slots=True)
class Client:
    """The configured model, what it has used, and what its server has asked of us."""

    before_call: Callable[[], object]
    sleep: Callable[[float], object]
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    _reasoning: wire.Reasoning = field(default_factory=wire.Reasoning.expected)
    _long_replies: bool = True

    def __call__(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Message:
        """Call the model. Raises ModelError, and whatever `before_call` raises."""
        limits = tokens.Limits.of_model()
        fitted = _fitted(messages, tools, limits)
        self.calls += 1
        retried = False
        while True:
            self.before_call()
            try:
                return self._ask(fitted, tools, limits)
            except Exception as error:  # Providers and their adapters raise errors of every type.
                if self._adapt(error):
                    continue
                failure = explained(error)
                if retried or not isinstance(failure, Passing | Filtered):
                    raise failure from None
            retried = True
            self.sleep(RETRY_SECONDS)

    def _ask(self, messages: Sequence[Message], tools: Sequence[Tool], limits: tokens.Limits) -> Message:
        response = litellm().completion(
            messages=wire.conversation(messages, self._reasoning),
            tools=[wire.schema(tool) for tool in tools] or None,
            max_tokens=limits.room_after(size(messages, tools)) if self._long_replies else limits.reply,
            **_options(limits),
        )
        if cost := response._hidden_params.get("response_cost"):
            self.cost = (self.cost or 0) + cost
        if usage := getattr(response, "usage", None):
            self.input_tokens += max(0, usage.prompt_tokens or 0)
            self.output_tokens += max(0, usage.completion_tokens or 0)
            if _was_cut(messages, tools, usage.prompt_tokens or 0):
                raise ModelError(
                    f"its server read only {usage.prompt_tokens:,} tokens of the request, and dropped the rest. "
                    "Give the server a larger window, and set PROOFHERD_MODEL_WINDOW to that"
                )
        return replies.read(response, tools)

    def _adapt(self, error: Exception) -> bool:
        """Adjust the request to a server's refusal, and return whether to retry. Each adjustment is made at most once.

        Refusals are the only way to learn the rules of a server that litellm does not know.
        """
        if getattr(error, "status_code", None) not in (400, 422):
            return False
        if "reasoning_content" in str(error):
            wanted = wire.Reasoning.ALWAYS if WANTED.search(str(error)) else wire.Reasoning.NEVER
            if self._reasoning not in (wanted, wire.Reasoning.NEVER):
                self._reasoning = wanted
                return True
        elif self._long_replies and REPLY_LIMIT.search(str(error)):
            self._long_replies = False
            return True
        return False


def _fitted(messages: Sequence[Message], tools: Sequence[Tool], limits: tokens.Limits) -> list[Message]:
    """The messages with secrets removed, and cut to the limit. The system prompt is never cut."""
    system: list[Message] = []
    rest: list[Message] = []
    for message in messages:
        text, calls = scrub(message.text), tuple(replace(c, arguments=scrub(c.arguments)) for c in message.calls)
        text = tokens.cut(text, limits.scaled(tokens.RESULT)) if message.role == "tool" else text
        (system if message.role == "system" else rest).append(replace(message, text=text, calls=calls))
    fitted = system + tokens.squeeze(rest, limits.request - size(system, tools))
    if (total := size(fitted, tools)) > limits.request:
        raise TooLong(f"the request has {total:,} tokens, and the limit is {limits.request:,}")
    return fitted


def _was_cut(messages: Sequence[Message], tools: Sequence[Tool], read: int) -> bool:
    """Whether the server dropped part of the prompt, judged by the number of tokens that it says it `read`.

    It did if that is less than any tokenizer would give, or stops just at a usual window. A count below the smallest
    window proves nothing, since some servers leave out what they had cached.
    """
    if not (settings.MODEL_URL or settings.MODEL.startswith(LOCAL)) or read < 0.95 * WINDOWS[0]:
        return False
    texts = [message.text for message in messages if not message.calls] + [tool.description for tool in tools]
    at_window = any(-1 <= read - window <= 3 for window in WINDOWS)
    return read < sum(map(tokens.least, texts)) or (at_window and read * tokens.MARGIN < size(messages, tools))


def _options(limits: tokens.Limits) -> dict[str, Any]:
    key = settings.MODEL_KEY
    if not key and settings.MODEL_URL and settings.MODEL.startswith("openai/"):
        key = os.environ.get("OPENAI_API_KEY") or "none"  # A local server needs no key, but the client insists.
    # Under `ollama/`, litellm imitates tools with a prompt. Ollama's chat route has real ones.
    model = re.sub("^ollama/", "ollama_chat/", settings.MODEL)
    return {
        "model": model,
        "api_key": key or None,
        "api_base": settings.MODEL_URL or None,
        "timeout": settings.MODEL_TIMEOUT,
        "max_retries": 0,
        "drop_params": True,
        **({"num_ctx": limits.window} if model.startswith("ollama_chat/") else {}),
    }
