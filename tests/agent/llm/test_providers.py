"""Whole cycles, against servers that hold us to each provider's rules."""

import json

import pytest

from agent.conversation.inbox import append, say
from agent.conversation.transcript import GO_ON
from agent.llm.loop import CUT, IN_TEXT
from agent.models import Compaction, Message, Voice
from tests.agent.conversation.test_compaction import FILLER, chatter
from tests.support.model import call, folding
from tests.support.providers import (
    Anthropic,
    DeepSeek,
    Gemini,
    Kimi,
    Mistral,
    Ollama,
    OpenRouter,
    Provider,
    SignsItsCalls,
    tokens_sent,
)


def ask(herd):
    say("How is it going?", "ann", herd.clock.now())
    cycle = herd.cycle().cycle
    return cycle.error or cycle.answer


def test_each_provider_gets_its_thoughts_back_and_takes_over_the_conversation_of_the_others(idle, serve):
    old, now = "call_1__thought__" + 80 * "QUJD", idle.clock.now()
    for _ in range(2):  # The model speaks first and twice running, repeats an id, and a result is lost.
        append(Voice.MODEL, "Hello.", now)
        append(Voice.MODEL, "", now, calls=[{"id": id, "name": "get_perf", "arguments": "{}"} for id in (old, "a.1")])
        append(Voice.TOOL, "Fine.", now, call_id=old)
    for kind in (Gemini, DeepSeek, Kimi, Anthropic, SignsItsCalls, Ollama, OpenRouter, Mistral, Provider, Gemini):
        provider = serve(kind)
        notes = [call("get_notes", machine_id=number) for number in range(3)]
        provider.script(["Let me look.", *notes[:2]], notes[2], "All is well.")
        assert (kind, ask(idle), len(provider.requests)) == (kind, "All is well.", 3)
    assert json.dumps(provider.requests[0]).count("All is well.") == 9
    stored = str(list(Message.objects.filter(created_at__gte=now, cycle__isnull=False).values()))
    assert not any(word in stored for word in (Provider.thinking, "__thought__", "signature", GO_ON))


@pytest.mark.parametrize("kind", [DeepSeek, Anthropic])
def test_long_thoughts_keep_within_the_limit_and_the_turn_goes_on(idle, serve, kind):
    chatter(idle, 8)
    provider = serve(kind, thinking=500 * FILLER, thinking_tokens=7000)
    provider.script(*[call("get_notes", machine_id=number) for number in range(4)], "All is well.")
    assert ask(idle) == "All is well."
    assert 20_000 < max(map(tokens_sent, provider.requests)) <= 30_000
    assert Message.objects.filter(text=GO_ON).exists()


@pytest.mark.parametrize("kind", [Anthropic, SignsItsCalls])
def test_folding_in_the_middle_of_a_turn_sends_no_stale_signature(idle, serve, kind):
    chatter(idle, 8)
    provider = serve(kind, error_text="prompt is too long")
    provider.script(call("get_perf"), 400, "In short, nothing.", call("get_notes", machine_id=1), "All is well.")
    assert (ask(idle), Compaction.objects.count()) == ("All is well.", 1)


def test_a_signature_made_after_a_shortened_request_is_not_sent_with_a_whole_one(idle, serve):
    provider = serve(Anthropic, error_text="prompt is too long")
    replies = iter([[200 * FILLER, call("get_perf")], 400, call("get_notes", machine_id=1), "All is well."])
    provider.default = lambda request: "In short, nothing." if folding(request) else next(replies)
    assert ask(idle) == "All is well."


@pytest.mark.parametrize(
    ("attributes", "reply", "error"),
    [
        ({"thinking_tokens": 20_000}, call("follow_plan"), CUT),
        ({}, '<think>Rent.</think><tool_call>{"name": "follow_plan", "arguments": {}}</tool_call>', IN_TEXT),
        ({"window": 2048}, call("follow_plan"), "its server read only 2,048 tokens"),
    ],
    ids=["cut reply", "call in the text", "cut prompt"],
)
def test_a_false_answer_is_a_failed_turn_and_the_rules_go_on(wanting, serve, attributes, reply, error):
    chatter(wanting, 2)
    serve(Provider, **attributes).script(reply)
    asked = say("Rent what you need.", "ann", wanting.clock.now())
    report = wanting.cycle()
    asked.refresh_from_db()
    assert report.cycle.error.startswith(error)
    assert ([action.actor for action in report.actions], asked.waiting) == (3 * ["rules"], True)
    assert report.cycle.output_tokens  # It was paid for all the same.
