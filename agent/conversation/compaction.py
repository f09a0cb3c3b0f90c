"""Folds the older messages into a running summary.

Each fold adds a part, and leaves the earlier parts as they are. Only a full running summary is written anew.
"""

import json
from collections.abc import Sequence
from datetime import datetime

from agent import prompt
from agent.llm import tokens
from agent.llm.loop import Message, Model, ModelError
from agent.models import Compaction, Voice
from agent.models import Message as Row

RUNNING_SUMMARY, OPERATOR_WORDS = 3000, 4000  # tokens, at most
PARTS = 4  # in a full running summary
TOKENS_PER_WORD = 2
DIGEST = "A digest by code, since the model gave no summary:"
AFRESH = "The conversation began again here, since the provider's content filter refused the earlier one."


def cut_point(messages: Sequence[Message], keep: int, most: int) -> int:
    """How many messages to fold so that about `keep` tokens remain. A call is never parted from its results.

    The last exchange remains even if it is longer, so long as it can be squeezed into `most`.
    """
    point, total = len(messages), 0
    for index in reversed(range(len(messages))):
        total += tokens.size([messages[index]])
        if messages[index].role == "tool":
            continue
        if total > keep:
            last = point == len(messages)
            return index if last and tokens.size(tokens.squeeze(messages[index:], most)) <= most else point
        point = index
    return point


def fold(model: Model, earlier: Compaction | None, rows: Sequence[Row], room: int, now: datetime) -> Compaction:
    """Fold these rows into the running summary. `room` is the tokens that a request has for the whole conversation."""
    through = (rows[-1].place if rows else earlier and earlier.through) or 0
    most, kept, error = min(RUNNING_SUMMARY, room // 6), earlier.text if earlier else "", ""
    part = most // PARTS
    full = tokens.count(kept) + part > most
    try:
        if full:
            text = _summarise(model, kept, rows, 2 * part, room)
        else:
            text = f"{kept}\n{_summarise(model, '', rows, part, room)}" if rows else kept
    except ModelError as failure:
        error = str(failure)
        # The summary may now be one part too long, until the next fold tries the model again.
        text = f"{tokens.cut(kept, most)}\n{_digest(rows, part)}"
    since = Compaction.objects.filter(text=AFRESH).values_list("through", flat=True).first() or 0
    said = Row.objects.filter(voice=Voice.OPERATOR, place__gt=since, place__lte=through).order_by("place")
    words = tokens.fit([prompt.operator_line(row) for row in said], min(OPERATOR_WORDS, room // 5))
    return Compaction.objects.create(
        created_at=now, through=through, text=text.strip(), operator_words=words, error=error
    )


def _summarise(model: Model, earlier: str, rows: Sequence[Row], most: int, room: int) -> str:
    earlier = tokens.cut(earlier, room // 3)
    lines, left = [_line(row) for row in rows], room - tokens.count(earlier)
    if len(lines) * 2 * tokens.SHORTEST > left:
        # Not every line fits, so drop routine news first, and keep what the model and operators said.
        lines = [_line(row) for row in rows if row.voice in (Voice.MODEL, Voice.OPERATOR)] or lines
    transcript = tokens.fit(lines, left)
    reply = model(prompt.folding(earlier, transcript, most // TOKENS_PER_WORD), [])
    if not reply.text.strip():
        raise ModelError("its summary was empty")
    return tokens.cut(reply.text.strip(), most)


def _line(row: Row) -> str:
    calls = "".join(f" {call['name']}({call['arguments']})" for call in row.calls)
    return f"{row.created_at:%d %b %H:%M} {row.voice}: {json.dumps(row.text + calls, ensure_ascii=False)}"


def _digest(rows: Sequence[Row], most: int) -> str:
    """A summary made by code: what the model said and asked for, or failing that, what it was told."""
    chosen = [row for row in rows if row.voice == Voice.MODEL] or rows
    return f"{DIGEST}\n{tokens.fit([_line(row) for row in chosen], most - tokens.count(DIGEST))}"
