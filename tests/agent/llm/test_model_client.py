"""What litellm makes of our requests for Anthropic and Gemini, checked against their documented rules."""

import json

import pytest

from agent.conversation.inbox import append, say
from agent.models import Compaction, Voice
from tests.agent.conversation.test_compaction import chatter


def anthropic(request):
    """Its turns, as (whether the user speaks, calls, results)."""
    turns = []
    for message in request["messages"]:
        blocks = message["content"]
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        assert all(type(block["input"]) is dict for block in blocks if block["type"] == "tool_use")
        calls, results = ([block[key] for block in blocks if key in block] for key in ("id", "tool_use_id"))
        assert all(id.replace("_", "").replace("-", "").isalnum() for id in calls)
        assert all(block["type"] == "tool_result" for block in blocks[: len(results)])
        turns.append((message["role"] == "user", calls, results))
    assert "cache_control" in request["system"][0]
    assert 2 <= json.dumps(request).count("cache_control") <= 4
    assert all(tool["input_schema"]["type"] == "object" for tool in request.get("tools", ()))
    return turns


def anthropic_reply(calls):
    part = {"type": "tool_use", "id": "toolu_1", "name": "follow_plan", "input": {}}
    return {
        **{"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"},
        "content": [part if calls else {"type": "text", "text": "Done."}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 1000, "output_tokens": 50},
    }


def gemini(request):
    turns = []
    for content in request["contents"]:
        parts = [{key.replace("_", "").lower(): value for key, value in part.items()} for part in content["parts"]]
        assert parts
        assert all(part["text"] for part in parts if "text" in part)
        keys = ("functioncall", "functionresponse")
        calls, results = ([part[key]["name"] for part in parts if key in part] for key in keys)
        turns.append((content.get("role", "user") == "user", calls, results))
    assert request["system_instruction"]["parts"]
    assert not any(word in json.dumps(request.get("tools")) for word in ("$ref", "anyOf", "additionalProperties"))
    return turns


def gemini_reply(calls):
    part = {"functionCall": {"name": "follow_plan", "args": {}}} if calls else {"text": "Done."}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 50, "totalTokenCount": 1050},
    }


@pytest.mark.parametrize(
    ("name", "turns_of", "reply"),
    [("anthropic/claude-sonnet-4-5", anthropic, anthropic_reply), ("gemini/gemini-2.5-flash", gemini, gemini_reply)],
)
def test_a_compacted_and_mended_conversation_is_valid_for_the_provider(wanting, model, settings, name, turns_of, reply):
    def answer(path, request):
        model.requests.append(request)
        return 200, reply(calls=len(model.requests) == 2)

    settings.MODEL, settings.MODEL_KEY, model.answer = name, "test-key", answer
    now = wanting.clock.now()
    chatter(wanting, 25)
    append(Voice.ACCOUNT, "- Look.", now)
    append(Voice.MODEL, "", now, calls=[{"id": id, "name": "get_perf", "arguments": "{}"} for id in ("a.1", "b")])
    append(Voice.TOOL, "Fine.", now, call_id="a.1")  # The other result was lost in a crash.
    say("Rent what you need.", "ann", now)
    report = wanting.cycle()
    assert (report.cycle.error, report.cycle.answer, report.cycle.input_tokens) == ("", "Done.", 3000)
    assert ([action.actor for action in report.actions], Compaction.objects.get().text) == (3 * ["model"], "Done.")
    for request in model.requests:
        users, calls, results = zip(*turns_of(request), strict=True)
        assert users == (True, False) * (len(users) // 2) + (True,)
        assert results == ([], *calls[:-1])
    assert sum(map(len, results)) == 3
