"""Counts tokens on the high side, and cuts text to fit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from django.conf import settings

from agent.llm.loop import Message
from agent.llm.provider import litellm

MOST_REQUEST, MOST_REPLY, MOST_WITH_THOUGHT = 30_000, 4096, 16_384
FOLD_AT, KEEP, RESULT = 24_000, 8000, 3000
FULL_SUMMARY_FROM = 20_000  # a smaller request gets the compact summary
MARGIN = 1.1  # allows for tokenizers that use more tokens than the one that litellm bundles
THRIFTIEST = 0.85  # allows for those that use fewer
PER_MESSAGE, PER_CALL = 8, 20  # roles, ids and a chat template's marks
SHORTEST = 40  # A text that is cut to fewer tokens says nothing.
GAP, LEFT_OUT = " […cut to fit…] ", "(Left out: {} older.)"


@dataclass(frozen=True, slots=True)
class Limits:
    request: int
    reply: int  # the tokens that are always left for the reply
    longest_reply: int
    window: int  # as much of the model's window as we can use

    @classmethod
    def of_model(cls) -> "Limits":
        known = litellm().model_cost
        figures = known.get(settings.MODEL) or known.get(settings.MODEL.partition("/")[2]) or {}
        window = settings.MODEL_WINDOW or figures.get("max_input_tokens") or MOST_REQUEST + MOST_REPLY
        longest = MOST_REPLY if figures and not figures.get("supports_reasoning") else MOST_WITH_THOUGHT
        longest = min(longest, figures.get("max_output_tokens") or longest)
        reply = min(MOST_REPLY, window // 8, longest)
        return cls(min(MOST_REQUEST, window - reply), reply, longest, min(window, MOST_REQUEST + longest))

    def room_after(self, request: int) -> int:
        """Thinking counts as part of the reply, so a model that may think gets what the window has left."""
        return min(self.longest_reply, self.window - request)

    def scaled(self, tokens: int) -> int:
        return tokens * self.request // MOST_REQUEST

    @property
    def compact(self) -> bool:
        return self.request < FULL_SUMMARY_FROM


@lru_cache(maxsize=4096)
def count(text: str) -> int:
    # This tokenizer takes digits three at a time, and many others one by one.
    digits = sum(len(run) - 1 for run in re.findall(r"\d{2,3}", text))
    return math.ceil(MARGIN * len(litellm().encoding.encode_ordinary(text))) + digits


@lru_cache(maxsize=4096)
def least(text: str) -> int:
    """Counts tokens on the low side. Non-ASCII text and padding are left out, since tokenizers differ most on them."""
    return int(THRIFTIEST * len(litellm().encoding.encode_ordinary(" ".join(re.findall(r"[!-~]+", text)))))


def size(messages: Sequence[Message]) -> int:
    calls = sum(PER_CALL + count(call.name) + count(call.arguments) for m in messages for call in m.calls)
    thoughts = sum(message.thought.tokens for message in messages if message.thought)
    return calls + thoughts + sum(PER_MESSAGE + count(message.text) for message in messages)


def cut(text: str, most: int) -> str:
    """Shortens the text to `most` tokens, keeping its start and its end, and marks the cut."""
    shown, length = text, len(text)
    while (tokens := count(shown)) > most:
        length = min(length - 1, int(0.97 * length * most / tokens))
        if length <= 0:
            return ""
        shown = text[: length - length // 4] + GAP + text[len(text) - length // 4 :]
    return shown


def _cap(sizes: Sequence[int], most: int) -> int:
    """The highest cap on each size that brings their sum within `most`."""
    for done, one in enumerate(sorted(sizes)):
        if one * (len(sizes) - done) > most:
            return most // (len(sizes) - done)
        most -= one
    return max(sizes, default=0)


def squeeze(messages: Sequence[Message], most: int) -> list[Message]:
    """Cuts the longest texts and drops the longest arguments. With very many messages, it may still not fit."""
    if (total := size(messages)) <= most:
        return list(messages)
    sizes = [count(m.text) for m in messages] + [count(call.arguments) for m in messages for call in m.calls]
    cap = max(SHORTEST, _cap(sizes, most - total + sum(sizes)))
    return [
        replace(
            message,
            text=cut(message.text, cap),
            calls=tuple(c if count(c.arguments) <= cap else replace(c, arguments="{}") for c in message.calls),
        )
        for message in messages
    ]


def fit(lines: Sequence[str], most: int) -> str:
    """Joins the lines within `most` tokens. The longest are shortened first, and only then are the oldest dropped."""
    room, kept = most - count(LEFT_OUT.format(len(lines))), 0
    spare = room
    for line in reversed(lines):
        if (spare := spare - min(count(line), 2 * SHORTEST) - 2) < 0:
            break
        kept += 1
    dropped = len(lines) - kept
    cap = _cap([count(line) for line in lines[dropped:]], room - 2 * kept)
    return "\n".join([LEFT_OUT.format(dropped)] * bool(dropped) + [cut(line, cap) for line in lines[dropped:]])
