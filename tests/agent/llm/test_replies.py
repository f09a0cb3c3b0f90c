"""One call at a time: what is sent, what counts as an answer, and how a failure reads."""

import enum
import re

import pytest
from pydantic import BaseModel

from agent.llm.loop import CUT, IN_TEXT, Loop, Message, ModelError, Tool
from agent.llm.model_client import Client
from tests.agent.conversation.test_compaction import FILLER
from tests.support.model import call
from tests.support.providers import Anthropic, DeepSeek, Gemini, Ollama, Provider, need


class Colour(enum.StrEnum):
    RED = "red"


class Look(BaseModel):
    machine: int | None = None
    colours: list[Colour] = []


def talk(*earlier, text="Well?"):
    """The answer, or the error."""
    tools = [Tool("look", "Looks.", Look, lambda _: "Seen.")]
    messages = [Message("system", "Be brief."), *earlier, Message("user", text)]
    try:
        Loop(Client(lambda: None, lambda seconds: None), tools, messages).run()
    except ModelError as error:
        return str(error)
    return messages[-1].text


@pytest.mark.parametrize("kind", [Provider, DeepSeek, Anthropic, Gemini, Ollama])
def test_there_is_room_to_think_and_a_cut_reply_is_an_error(serve, kind):
    provider = serve(kind, thinking_tokens=12_000, default="Fine.")
    assert talk() == "Fine."
    provider.thinking_tokens = 20_000
    assert talk() == CUT


def test_a_server_that_allows_only_short_replies_is_asked_for_one(serve):
    provider = serve(Provider, default="Fine.", error_text="Invalid max_tokens, the valid range is [1, 8192]")
    provider.script(400)
    assert (talk(), [request["max_tokens"] for request in provider.requests]) == ("Fine.", [16_384, 4096])
    provider.default = 400
    assert "valid range" in talk()


def test_deepseek_under_another_name_gets_reasoning_once_it_asks(serve):
    provider = serve(DeepSeek, name="openai/x")
    provider.script(call("look"), "Fine.")
    assert talk(Message("user", "Hello."), Message("assistant", "Hello.")) == "Fine."
    provider.rejected.pop()


def test_a_server_that_gives_reasoning_but_refuses_it_back_goes_without(serve):
    provider = serve(Provider)
    provider.script(["<think>I should look.</think>", call("look")], call("look"), "Fine.")
    assert talk() == "Fine."
    assert "reasoning_content" in provider.rejected.pop()


def test_reasoning_goes_back_under_the_name_that_it_came_with(serve):
    def check_fields(messages):
        need(not any("reasoning_content" in message for message in messages), "unsupported")

    provider = serve(Provider, think=lambda message: message.update(reasoning="Hm."), check_fields=check_fields)
    provider.script(call("look"), "Fine.")
    assert (talk(), provider.requests[1]["messages"][2]["reasoning"]) == ("Fine.", "Hm.")


def test_optional_fields_and_lists_keep_their_types(serve):
    provider = serve(Provider)
    talk()
    assert provider.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {
        "machine": {"type": "integer"},
        "colours": {"type": "array", "items": {"type": "string", "enum": ["red"]}},
    }


@pytest.mark.parametrize(
    ("name", "window", "told"),
    [("ollama_chat/qwen3", 0, 34_096), ("ollama/qwen3", 16_384, 16_384), ("ollama_chat/qwen3", 10**6, 46_384)],
)
def test_ollama_is_told_the_window(serve, settings, name, window, told):
    provider, settings.MODEL_WINDOW = serve(Ollama, name=name, default="Fine."), window
    assert (talk(text=600 * FILLER), provider.requests[0]["options"]["num_ctx"]) == ("Fine.", told)


@pytest.mark.parametrize(
    ("kind", "window", "text", "cut"),
    [
        (Ollama, 4096, 600 * FILLER, True),
        (Provider, 6000, 600 * FILLER, True),
        (Provider, 4096, 310 * FILLER, True),  # Little is lost, but the count stops at a usual window.
        (Provider, 7600, 600 * FILLER, False),  # a thriftier tokenizer
        (Provider, 3000, 500 * "风扇噪音很大，夜间温度过高。", False),
        (Provider, 0, 600 * FILLER, False),  # It does not count.
    ],
    ids=range(6),
)
def test_a_prompt_that_the_server_cut_is_an_error(serve, kind, window, text, cut):
    serve(kind, window=window, default="Fine.")
    assert ("PROOFHERD_MODEL_WINDOW" if cut else "Fine.") in talk(text=text)


def test_thoughts_and_calls_in_the_text_are_never_the_answer(serve):
    provider = serve(Provider)
    for text in (
        "Hm.</think>\n<tool_call>\n<function=look>\n</function>\n</tool_call>",
        '<think>So: <tool_call>{"name": "look"}</tool_call></think>',
        "<think>I wonder",
        "[TOOL_CALLS]look[ARGS]{}",
        '```json\n{"name": "look", "parameters": {}}\n```',
        "<｜tool▁calls▁begin｜>look",
        "<|channel|>commentary to=functions.look<|message|>{}",
        "[look(machine=7)]",
    ):
        provider.script(text)
        assert (text, talk()) == (text, IN_TEXT)
    answer = 'I made a tool call, look(machine=7), and its "name": "look" is fine.'
    for thoughts in ("", "<think>Hm.</think>\n", "\n<think>Hm.</think>", "Hm, <tool_call>? No.</think>\n\n"):
        provider.script(thoughts + answer)
        assert talk() == answer


@pytest.mark.parametrize("kind", [Provider, DeepSeek, Anthropic, Gemini, Ollama])
def test_errors_are_in_plain_words_with_the_providers_own(serve, kind):
    provider = serve(kind)
    for status, said, cause in (
        (401, "Who's that", "PROOFHERD_MODEL_KEY"),
        (400, "API key not valid", "PROOFHERD_MODEL_KEY"),
        (400, "Your credit balance is too low", "no credit"),
        (404, "No such thing", "no such model"),
        (429, "Slow down", "rate limit"),
        (503, "Busy", "overloaded"),
        (400, "x does not support tools", "cannot call tools"),
        (400, "Odd", "refused the request"),
    ):
        provider.default, provider.error_text = status, said
        assert re.fullmatch(rf"[^(]*{cause}[^(]* \({said}\)", talk())
    provider.shutdown()
    provider.server_close()
    assert re.fullmatch("its server cannot be reached(?!.*(litellm|Exception|Error)).*", talk())
