"""Puts a script in the model's place, in this process, and lets the eval see each request."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from unittest.mock import patch

from agent.llm import model_client, tokens
from agent.llm.loop import Call, Message, Tool
from agent.tools.toolbox import UNSEEN
from sim.evals.episodes.scripts import call

Listener = Callable[[Sequence[Message], Sequence[Tool]], None]


@contextmanager
def seated(listen: Listener, script: Callable[[], list[Call]] | None) -> Iterator[None]:
    """With no script, the configured model answers. A script's tokens are by our own count, which runs high."""

    class Client(model_client.Client):
        def __call__(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Message:
            listen(messages, tools)
            if not script:
                return super().__call__(messages, tools)
            reply = _reply(messages, script) if tools else Message("assistant", "Nothing needs remembering.")
            self.calls += 1
            self.input_tokens += model_client.size(messages, tools)
            self.output_tokens += tokens.size([reply])
            return reply

    with patch.object(model_client, "Client", Client):
        yield


def _reply(messages: Sequence[Message], script: Callable[[], list[Call]]) -> Message:
    results = [message.text for message in takewhile(lambda message: message.role == "tool", reversed(messages))]
    calls = [call("follow_plan")] * any(UNSEEN in text for text in results) if results else script()
    return Message("assistant", "" if calls else "That is all.", tuple(calls))
