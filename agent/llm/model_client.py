"""Calls the model through litellm. Every request passes the size check here."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from typing import Any

from django.conf import settings
from pydantic import BaseModel

from agent.llm import tokens
from agent.llm.loop import Call, Message, ModelError, Tool
from agent.llm.provider import litellm
from agent.text import clean, one_line, scrub

RETRY_SECONDS = 2
TEXT_LIMIT, ERROR_LIMIT = 8000, 400
PASSING = (408, 429, 500, 502, 503, 504, 529)
SCHEMA_WORDS = ("type", "description", "enum")  # what every provider understands
TOO_LONG = re.compile(r"context[ _]?(window|length|size)|prompt is too long", re.I)
FILTERED = re.compile(r"content[ _]?(filter|policy|management|moderation)|usage policy", re.I)
PER_REQUEST = 200  # tokens that a provider adds, to explain tools


class TooLong(ModelError):
    """The request does not fit, by our count or by the provider's."""


class Filtered(ModelError):
    """The provider has twice refused something that the request says."""


def size(messages: Sequence[Message], tools: Sequence[Tool]) -> int:
    return PER_REQUEST + tokens.size(messages) + sum(tokens.count(json.dumps(_schema(tool))) for tool in tools)


@dataclass(slots=True)
class Client:
    """The configured model, and what it has used."""

    before_call: Callable[[], object]
    sleep: Callable[[float], object]
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None

    def __call__(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Message:
        """Raises ModelError, and whatever `before_call` does."""
        limits = tokens.Limits.of_model()
        request = {"messages": _sent_all(_fitted(messages, tools, limits)), "max_tokens": limits.reply}
        if tools:
            request["tools"] = [_schema(tool) for tool in tools]
        self.calls += 1
        retried = False
        while True:
            self.before_call()
            try:
                return self._read(litellm().completion(**request, **_options()))
            except Exception as error:  # Providers and their adapters fail in every way there is.
                text = one_line(str(error) or type(error).__name__, ERROR_LIMIT)
                if isinstance(error, litellm().ContextWindowExceededError) or TOO_LONG.search(text):
                    raise TooLong(text) from None
                passing = getattr(error, "status_code", None) in PASSING
                filtered = isinstance(error, litellm().ContentPolicyViolationError) or FILTERED.search(text)
                if retried or not (passing or filtered):
                    raise (Filtered if filtered and not passing else ModelError)(text) from None
            retried = True
            self.sleep(RETRY_SECONDS)

    def _read(self, response: Any) -> Message:
        if usage := getattr(response, "usage", None):
            self.input_tokens += max(0, usage.prompt_tokens or 0)
            self.output_tokens += max(0, usage.completion_tokens or 0)
        if cost := response._hidden_params.get("response_cost"):
            self.cost = (self.cost or 0) + cost
        message = response.choices[0].message
        calls = (
            Call(str(call.id or ""), str(call.function.name or ""), str(call.function.arguments or ""))
            for call in message.tool_calls or ()
        )
        return Message("assistant", clean(message.content or "", TEXT_LIMIT), tuple(calls))


def _fitted(messages: Sequence[Message], tools: Sequence[Tool], limits: tokens.Limits) -> list[Message]:
    """Without secrets, and within the limit. The system prompt is never cut."""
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


def _options() -> dict[str, Any]:
    key = settings.MODEL_KEY
    if not key and settings.MODEL_URL and settings.MODEL.startswith("openai/"):
        key = os.environ.get("OPENAI_API_KEY") or "none"  # A local server needs no key, but the client insists.
    return {
        "model": settings.MODEL,
        "api_key": key or None,
        "api_base": settings.MODEL_URL or None,
        "timeout": settings.MODEL_TIMEOUT,
        "max_retries": 0,
        "drop_params": True,
    }


def _sent_all(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Some chat templates insist that the user and the assistant take turns."""
    sent: list[dict[str, Any]] = []
    for message in messages:
        after = sent[-1]["role"] if sent and message.role == "user" else ""
        if after == "user":
            sent[-1]["content"] += f"\n\n{message.text}"
            continue
        if after == "tool":
            sent.append({"role": "assistant", "content": "…"})  # It fits in the tokens counted for each message.
        sent.append(_sent(message))
    if _is_claude():  # Anthropic caches only up to a mark. Others need none.
        turn = max((index for index, one in enumerate(sent) if one["role"] == "user"), default=0)
        for index in (0, max(0, turn - 1), -1):
            sent[index]["cache_control"] = {"type": "ephemeral"}
    return sent


def _sent(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.calls:
        sent["content"] = sent["content"] if message.text.strip() else None
        sent["tool_calls"] = [
            {"id": _id(call.id), "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    if message.call_id:
        sent["tool_call_id"] = _id(message.call_id)
    return sent


def _is_claude() -> bool:
    return "claude" in settings.MODEL.lower()


def _id(id: str) -> str:
    """The history may hold another model's ids, and Anthropic takes only plain ones."""
    return sha256(id.encode()).hexdigest()[:24] if _is_claude() and not re.fullmatch(r"[\w-]{1,64}", id, re.A) else id


def _schema(tool: Tool) -> dict[str, Any]:
    parameters = json.loads(_parameters(tool.arguments))  # A copy, since litellm changes what it is given.
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


@cache
def _parameters(arguments: type[BaseModel]) -> str:
    full = arguments.model_json_schema()
    properties = {
        name: {word: field[word] for word in SCHEMA_WORDS if word in field}
        for name, field in full["properties"].items()
    }
    return json.dumps({"type": "object", "properties": properties, "required": full.get("required", [])})
