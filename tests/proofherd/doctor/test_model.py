import pytest

from proofherd.doctor.findings import Status
from proofherd.doctor.model import tool_call
from tests.support.model import call, tokens_in
from tests.support.providers import DeepSeek, Provider, serve

__all__ = ["serve"]


def get_code(request):
    return call("get_code", '{"name": "doctor"}')


def repeat(request):
    return f"It is {request['messages'][-1]['content']}."


def test_two_tiny_requests_show_that_the_model_can_use_a_tool_and_their_cost_is_told(serve):
    provider = serve(DeepSeek)
    provider.script(get_code, repeat)
    status, text = tool_call()
    sent = sum(map(tokens_in, provider.requests))
    assert (status, len(provider.requests), sent < 300) == (Status.OK, 2, True)
    assert f"This check used {sent + 20} tokens ($0.0" in text


@pytest.mark.parametrize(
    ("replies", "status", "words"),
    [
        ([401], Status.FAILED, "cannot be used: its provider refuses the key"),
        ([get_code, 400], Status.FAILED, "called a tool, but failed on its result"),
        (["It is 1234."], Status.FAILED, "did not call the tool"),
        (["<tool_call>get_code</tool_call>"], Status.FAILED, "in the reply's text"),
        ([get_code, get_code], Status.WARNING, "did not report its result"),
        ([503, 503], Status.WARNING, "overloaded"),
    ],
)
def test_it_says_which_step_failed(serve, monkeypatch, replies, status, words):
    monkeypatch.setattr("agent.llm.model_client.RETRY_SECONDS", 0)
    provider = serve(Provider)
    provider.script(*replies)
    found, text = tool_call()
    assert (found, len(provider.requests)) == (status, len(replies))
    assert words in text


def test_nothing_is_sent_without_a_model(serve, settings):
    provider = serve(Provider)
    settings.MODEL = ""
    assert (tool_call()[0], provider.requests) == (Status.OK, [])
