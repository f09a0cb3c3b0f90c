"""Reads litellm's response, and refuses one that only looks like an answer."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agent.llm import tokens
from agent.llm.failures import Filtered
from agent.llm.loop import CUT, IN_TEXT, Call, Message, ModelError, Thought, Tool
from agent.text import clean

TEXT_LIMIT = 8000
SIGNED_ID = "__thought__"  # litellm adds Gemini's signature to the id, besides giving it as a field.
# fields that servers add to a reply, and want back
PASSED_THROUGH = ("reasoning", "reasoning_details", "extra_content")
# The opening tag may be in the prompt, so only the closing one is matched.
THOUGHTS = re.compile(r"\A.*(?:</(?:think|thinking|thought)>|\[/THINK\])", re.S)
OPEN_THOUGHT = re.compile(r"\s*(?:<(?:think|thinking|thought)>|\[THINK\])")
CALL_MARKS = re.compile(
    r"<\W{0,3}tool[_▁ ]?call|\[TOOL_(?:CALLS|REQUEST)\]|<function[=_ ]|invoke name=|<\|python_tag\|>"
    r"|to=functions\.|```tool_(?:code|call)"
)


def read(response: Any, tools: Sequence[Tool]) -> Message:
    """Raises ModelError."""
    choice = response.choices[0]
    message = choice.message
    if choice.finish_reason == "length":
        raise ModelError(CUT)
    if choice.finish_reason == "content_filter":
        raise Filtered("the provider's content filter stopped its reply")
    whole = message.content or ""
    text = THOUGHTS.sub("", whole).lstrip()
    unfinished = OPEN_THOUGHT.match(text)
    if made := message.tool_calls:
        calls = tuple(
            Call(str(c.id or "").partition(SIGNED_ID)[0], str(c.function.name or ""), str(c.function.arguments or ""))
            for c in made
        )
        return Message("assistant", "" if unfinished else clean(text, TEXT_LIMIT), calls, thought=_thought(response))
    # If the reply has no text, the server may have filed the call among the thoughts.
    if unfinished or _holds_call(text or f"{whole}{getattr(message, 'reasoning_content', None) or ''}", tools):
        raise ModelError(IN_TEXT)
    return Message("assistant", clean(text, TEXT_LIMIT))


def _holds_call(text: str, tools: Sequence[Tool]) -> bool:
    names = "|".join(re.escape(tool.name) for tool in tools)
    as_json = re.search(rf'"name"\s*:\s*"(?:{names})"', text) and re.search(r'"(?:arguments|parameters)"\s*:', text)
    as_python = re.fullmatch(rf"\[?(?:{names})\(.*\)\]?", text.strip(), re.S)
    return bool(tools and (CALL_MARKS.search(text) or as_json or as_python))


def _thought(response: Any) -> Thought | None:
    message = response.choices[0].message.model_dump()
    own = message.get("provider_specific_fields") or {}
    fields = {name: own[name] for name in PASSED_THROUGH if own.get(name)}
    fields |= {name: message[name] for name in ("thinking_blocks", "reasoning_items") if message.get(name)}
    # With any other field present, `reasoning_content` is only litellm's copy of it.
    if message.get("reasoning_content") and fields.keys() <= {"extra_content"}:
        fields["reasoning_content"] = message["reasoning_content"]
    extras = (
        {name: value for name, value in call.items() if value and name not in ("id", "type", "function", "index")}
        for call in message["tool_calls"]
    )
    call_fields = {index: extra for index, extra in enumerate(extras) if extra}
    if not fields and not call_fields:
        return None
    # A short signature can stand for a long thought, which the provider counts in full.
    details = getattr(getattr(response, "usage", None), "completion_tokens_details", None)
    shown = tokens.count(json.dumps([fields, call_fields], ensure_ascii=False))
    return Thought(fields, call_fields, max(shown, getattr(details, "reasoning_tokens", None) or 0))
