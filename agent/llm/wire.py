"""Puts messages and tools in a form that every provider takes. litellm translates it from there."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from enum import Enum, auto
from functools import cache
from typing import Any

from django.conf import settings
from pydantic import BaseModel

from agent.llm.loop import Message, Thought, Tool

SCHEMA_WORDS = ("type", "description", "enum")  # what every provider understands
FILLER = "…"  # This is short enough to fit in the tokens that are counted for each message.


class Reasoning(Enum):
    """What a server wants of `reasoning_content` in the model's messages."""

    AS_GIVEN = auto()
    ALWAYS = auto()
    NEVER = auto()

    @classmethod
    def expected(cls) -> "Reasoning":
        # litellm adds the field only if thinking was asked for, but DeepSeek thinks unasked.
        return cls.ALWAYS if "deepseek" in f"{settings.MODEL} {settings.MODEL_URL}".lower() else cls.AS_GIVEN


def carried(messages: Sequence[Message]) -> list[Message]:
    """Earlier turns may be another model's, so their calls get ids that suit this one."""
    renamed: list[Message] = []
    ids: dict[str, str] = {}
    number = 0
    for message in messages:
        if message.role != "tool":
            ids = {call.id: _id(call.name, number + index) for index, call in enumerate(message.calls)}
            number += len(message.calls)
        calls = tuple(replace(call, id=ids[call.id]) for call in message.calls)
        renamed.append(replace(message, calls=calls, call_id=ids.get(message.call_id, message.call_id)))
    return renamed


def _id(name: str, number: int) -> str:
    """An id for a call. Kimi reads the tool's name from it, and Mistral takes only nine letters and digits."""
    return f"functions.{name}:{number}" if "kimi" in settings.MODEL.lower() else f"call{number:05}"


def conversation(messages: Sequence[Message], reasoning: Reasoning) -> list[dict[str, Any]]:
    """The messages as sent. Fillers make the user speak first and the roles alternate, as some providers insist."""
    sent: list[dict[str, Any]] = []
    for message in messages:
        roles = (sent[-1]["role"] if sent else "system", message.role)
        if roles == ("user", "user"):
            sent[-1]["content"] += f"\n\n{message.text}"
            continue
        if roles == ("tool", "user"):
            sent.append(_sent(Message("assistant", FILLER), reasoning))
        elif roles in (("system", "assistant"), ("assistant", "assistant")):
            sent.append(_sent(Message("user", FILLER), reasoning))
        sent.append(_sent(message, reasoning))
    if "claude" in settings.MODEL.lower():  # Anthropic caches only up to a mark. Others need none.
        turn = max((index for index, one in enumerate(sent) if one["role"] == "user"), default=0)
        for index in (0, max(0, turn - 1), -1):
            sent[index]["cache_control"] = {"type": "ephemeral"}
    return sent


def _sent(message: Message, reasoning: Reasoning) -> dict[str, Any]:
    thought = deepcopy(message.thought) or Thought({}, {}, 0)  # litellm changes what it is given.
    sent: dict[str, Any] = {"role": message.role, "content": message.text, **thought.fields}
    if message.calls:
        sent["content"] = sent["content"] if message.text.strip() else None
        sent["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | thought.call_fields.get(index, {})
            for index, call in enumerate(message.calls)
        ]
    if message.call_id:
        sent["tool_call_id"] = message.call_id
    if reasoning == Reasoning.NEVER:
        sent.pop("reasoning_content", None)
    elif reasoning == Reasoning.ALWAYS and message.role == "assistant":
        sent.setdefault("reasoning_content", " ")
    return sent


def schema(tool: Tool) -> dict[str, Any]:
    parameters = json.loads(_parameters(tool.arguments))  # A copy, since litellm changes what it is given.
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


@cache
def _parameters(arguments: type[BaseModel]) -> str:
    full = arguments.model_json_schema()
    properties = {name: _plain(field, full.get("$defs", {})) for name, field in full["properties"].items()}
    return json.dumps({"type": "object", "properties": properties, "required": full.get("required", [])})


def _plain(field: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Simplifies a field's schema for Gemini and local servers, which refuse references, unions and missing types."""
    field = next((one for one in field.get("anyOf", ()) if one.get("type") != "null"), {}) | field
    field = definitions.get(field.get("$ref", "").rpartition("/")[2], {}) | field
    plain = {word: field[word] for word in SCHEMA_WORDS if word in field}
    if plain.setdefault("type", "string") == "array":
        plain["items"] = _plain(field.get("items", {}), definitions)
    if "properties" in field:
        plain["properties"] = {name: _plain(one, definitions) for name, one in field["properties"].items()}
    return plain
