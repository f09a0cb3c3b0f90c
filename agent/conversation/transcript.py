"""The conversation as the model reads it: stored rows in, a valid request that fits out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace

from django.conf import settings
from django.db import transaction

from agent import prompt, summary
from agent.conversation import compaction, inbox
from agent.llm import failures, model_client, tokens, wire
from agent.llm.loop import Call, Message, ModelError, Thought, Tool
from agent.models import Compaction, Cycle, Voice
from agent.models import Message as Row
from agent.text import clean, scrub
from agent.turn import Turn

LEAST_ROOM = 600  # tokens for the conversation, below which the model cannot work
STORED_LIMIT = 20_000  # characters
NO_RESULT = "No result was recorded, since Proofherd was interrupted. The summary shows whether it took effect."
GO_ON = "Go on from those results."
VOICES = {"assistant": Voice.MODEL, "tool": Voice.TOOL, "user": Voice.ACCOUNT}


class History:
    """The conversation for one turn of the model. This turn's messages are those from the place `start` on."""

    def __init__(self, turn: Turn, cycle: Cycle, start: int, tools: Sequence[Tool]) -> None:
        self.turn, self.cycle, self.start = turn, cycle, start
        self.limits = tokens.Limits.of_model()
        self.folded = Compaction.objects.first()
        self.rows = list(Row.objects.filter(place__gt=self.folded.through if self.folded else 0).order_by("place"))
        self.system, text = Message("system", prompt.SYSTEM), cycle.summary.text if cycle.summary else ""
        most = self.limits.request - model_client.size([self.system], tools) - 2 * LEAST_ROOM
        if self.limits.compact or tokens.count(text) > most:
            text = summary.render(turn.state, turn.plan, compact=True, fits=lambda text: tokens.count(text) <= most)
        self.summary = Message("user", text)
        self.answer: Row | None = None
        self.halved = False  # The last request was halved to fit, so the next one will differ from it.
        # The model's thoughts, by row. They are never stored, since only this model needs them, and only in this turn.
        self.thoughts: dict[int, Thought] = {}

    @property
    def messages(self) -> list[Message]:
        messages, earlier = [self._read(row) for row in self.rows], self._earlier()
        return wire.carried(messages[:earlier]) + messages[earlier:]

    @property
    def concluded(self) -> bool:
        """Whether the model gave a final answer. Words that come with a call, like "Let me check", do not count."""
        return bool(self.answer and not self.answer.calls)

    def add(self, message: Message) -> None:
        """Store the message at once, so that a crash loses nothing that was said."""
        self.turn.held.renew()
        row = inbox.append(
            VOICES[message.role],
            clean(message.text, STORED_LIMIT),
            self.turn.outside.clock.now(),
            cycle=self.cycle,
            author=settings.MODEL[:150] if message.role == "assistant" else "",
            calls=[asdict(replace(call, arguments=scrub(call.arguments))) for call in message.calls],
            call_id=message.call_id,
        )
        self.rows.append(row)
        if message.thought:
            self.thoughts[row.pk] = message.thought
        if row.voice == Voice.MODEL and row.text.strip():
            self.answer = row

    def ask(self, _: Sequence[Message], tools: Sequence[Tool]) -> Message:
        """Call the model for the loop. Its messages are ignored, since they have all come through `add` already."""
        fixed = model_client.size([self.system, self.summary], tools)
        room = self.limits.request - fixed
        if room < LEAST_ROOM:
            raise ModelError(
                f"its window is too small: a request may have {self.limits.request:,} tokens, and the prompt, tools "
                f"and summary take {fixed:,}. Check PROOFHERD_MODEL_WINDOW."
            )
        fold_at = max(self.limits.scaled(tokens.FOLD_AT) - fixed, room * 2 // 3)
        halved, self.halved = self.halved, False
        if halved or self._used() > (room if self.thoughts else fold_at):
            with self._rewriting():
                if self._used() > fold_at:
                    self._compact(room)
        try:
            return self.turn.client(self._request(room), tools)
        except failures.TooLong:
            room, self.halved = max(LEAST_ROOM, self._used() // 2), True
            with self._rewriting():
                self._compact(room)
            return self.turn.client(self._request(room), tools)
        except failures.Filtered:
            if not self.folded and not self._earlier():
                raise
            return self._afresh(room, tools)

    @contextmanager
    def _rewriting(self) -> Iterator[None]:
        """Drops the model's thoughts while the history is rewritten.

        A signed thought cannot be cut, and is valid only while everything before it is unchanged. Providers require the
        thoughts since the user last spoke, so a user's message is added afterwards.
        """
        had_thoughts, self.thoughts = bool(self.thoughts), {}
        yield
        if had_thoughts and self.rows and self.rows[-1].voice == Voice.TOOL:
            self.add(Message("user", GO_ON))

    def _afresh(self, room: int, tools: Sequence[Tool]) -> Message:
        """Retry without the earlier conversation, which is set aside for good only if the retry passes.

        Otherwise one sentence that a provider's filter dislikes would fail every later request.
        """
        with self._rewriting():
            self.folded, self.rows = None, self.rows[self._earlier() :]
        reply, now = self.turn.client(self._request(room), tools), self.turn.outside.clock.now()
        with transaction.atomic():
            self.folded = Compaction.objects.create(created_at=now, through=self.start - 1, text=compaction.AFRESH)
            inbox.set_aside(self.start, self.cycle, now)
        return reply

    def _earlier(self) -> int:
        return sum((row.place or 0) < self.start for row in self.rows)

    def _used(self) -> int:
        return tokens.size(mended([*self._running(), *self.messages]))

    def _running(self) -> list[Message]:
        return [Message("user", prompt.running(self.folded))] if self.folded else []

    def _compact(self, room: int) -> None:
        point = compaction.cut_point(self.messages, min(self.limits.scaled(tokens.KEEP), room // 3), room // 2)
        if point or tokens.size(self._running()) > room // 2:
            now = self.turn.outside.clock.now()
            self.folded = compaction.fold(self.turn.client, self.folded, self.rows[:point], room, now)
            self.rows = self.rows[point:]

    def _request(self, room: int) -> list[Message]:
        """Build the request. The summary changes every time, so it comes late, after what providers can cache."""
        messages, earlier = self.messages, self._earlier()
        before, after = mended(messages[:earlier]), mended(messages[earlier:])
        running = self._running()
        rest = tokens.squeeze([*before, *after], room - tokens.size(running))
        return [self.system, *running, *rest[: len(before)], self.summary, *rest[len(before) :]]

    def _read(self, row: Row) -> Message:
        most = self.limits.scaled(tokens.RESULT)
        if row.voice == Voice.MODEL:
            calls = tuple(Call(**call) for call in row.calls)
            return Message("assistant", tokens.cut(row.text, most), calls, thought=self.thoughts.get(row.pk))
        if row.voice == Voice.TOOL:
            return Message("tool", tokens.cut(row.text, most), call_id=row.call_id)
        if row.voice == Voice.OPERATOR:
            return Message("user", tokens.cut(prompt.from_operator(row), self.limits.scaled(tokens.KEEP)))
        return Message("user", tokens.cut(prompt.from_code(row), most))


def mended(messages: Sequence[Message]) -> list[Message]:
    """Repairs a history that a crash cut short, so that every call has one result and every result has its call."""
    whole: list[Message] = []
    owed: list[str] = []
    for message in messages:
        if message.role != "tool":
            whole += [*(Message("tool", NO_RESULT, call_id=id) for id in owed), message]
            owed = [call.id for call in message.calls]
        elif message.call_id in owed:
            owed.remove(message.call_id)
            whole.append(message)
    return whole + [Message("tool", NO_RESULT, call_id=id) for id in owed]
