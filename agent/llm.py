"""Calls the model through litellm, which takes seconds to import and so is loaded only for a call."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.conf import settings

from agent.loop import Call, Message, ModelError, Tool
from agent.text import clean, one_line, scrub

TIMEOUT_SECONDS = 120  # well inside the lease's term
RETRY_SECONDS = 2
MOST_OUTPUT_TOKENS = 4096
TEXT_LIMIT, ERROR_LIMIT = 8000, 400
PASSING = (408, 429, 500, 502, 503, 504, 529)
SCHEMA_WORDS = ("type", "description", "enum")  # what every provider understands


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
        request = {"messages": [_sent(message) for message in messages], "tools": [_schema(tool) for tool in tools]}
        self.calls += 1
        retried = False
        while True:
            self.before_call()
            try:
                return self._read(_litellm().completion(**request, **_options()))
            except Exception as error:  # Providers and their adapters fail in every way there is.
                if retried or getattr(error, "status_code", None) not in PASSING:
                    raise ModelError(one_line(str(error) or type(error).__name__, ERROR_LIMIT)) from None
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


@cache
def _litellm() -> Any:
    # Or it downloads a price list, and reads any .env that it finds.
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
    os.environ.update(LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")
    import litellm

    switches = {"telemetry": False, "suppress_debug_info": True, "disable_hf_tokenizer_download": True}
    for name, value in switches.items():
        setattr(litellm, name, value)
    logging.getLogger("LiteLLM").handlers.clear()  # Its lines then pass through our log, which is scrubbed.
    return litellm


def _options() -> dict[str, Any]:
    key = settings.MODEL_KEY
    if not key and settings.MODEL_URL and settings.MODEL.startswith("openai/"):
        key = os.environ.get("OPENAI_API_KEY") or "none"  # A local server needs no key, but the client insists.
    return {
        "model": settings.MODEL,
        "api_key": key or None,
        "api_base": settings.MODEL_URL or None,
        "timeout": TIMEOUT_SECONDS,
        "max_tokens": MOST_OUTPUT_TOKENS,
        "max_retries": 0,
        "drop_params": True,
    }


def _sent(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": scrub(message.text)}
    if message.calls:
        sent["content"] = sent["content"] if message.text.strip() else None
        sent["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": scrub(call.arguments)}}
            for call in message.calls
        ]
    if message.call_id:
        sent["tool_call_id"] = message.call_id
    return sent


def _schema(tool: Tool) -> dict[str, Any]:
    full = tool.arguments.model_json_schema()
    properties = {
        name: {word: field[word] for word in SCHEMA_WORDS if word in field}
        for name, field in full["properties"].items()
    }
    parameters = {"type": "object", "properties": properties, "required": full.get("required", [])}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
