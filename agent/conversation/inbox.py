"""What operators say to the agent, and whether it has been answered."""

import logging
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, Max, QuerySet
from django.utils.module_loading import import_string

from agent import prompt
from agent.llm import tokens
from agent.models import Cycle, Message, Voice
from agent.text import clean, one_line
from fleet.models import Action, Alert

logger = logging.getLogger(__name__)

TEXT_LIMIT = 4000  # characters
MOST_SILENCES = 3  # After this many turns with no answer, a message no longer calls the model by itself.
WAKE_LASTS_SECONDS = 300  # A wake-up expires after this long, since the regular tick has come by then.
REPEAT = timedelta(minutes=1)  # The same words again this soon are a double click or a reload.
NO_MODEL = (
    "No model is set, and the rules cannot read messages, so this changes nothing. "
    "Use the policy or a stance, or set PROOFHERD_MODEL."
)
MODEL_DOWN = "The model cannot be used just now. Your message is kept, and will be answered when it is back."
NO_ANSWER = "The model has read your message, but gave no answer."
SET_ASIDE = (
    "The provider's content filter refused the conversation, so the model has begun again without it. It still has "
    "the directives and notes. Send again, in other words, any message that it has not answered."
)


class BadMessage(ValueError):
    """The message was refused. The error's text says why."""


def say(text: str, author: str, now: datetime, *, subject: str = "", about: str = "") -> Message:
    """Store an operator's message, and wake the agent. Raises BadMessage."""
    text = text.replace("\r\n", "\n").strip()
    if len(text) > TEXT_LIMIT:
        raise BadMessage(f"The message has {len(text):,} characters, and the limit is {TEXT_LIMIT:,}.")
    if not one_line(text, TEXT_LIMIT).strip():
        raise BadMessage("The message is empty.")
    author, text = clean(author, 150), clean(text, TEXT_LIMIT)
    message = Message.objects.create(
        created_at=now, voice=Voice.OPERATOR, author=author, text=text, subject=subject, about=about
    )
    if settings.CELERY_APP:
        # In a thread, since a broker that is down takes seconds to say so.
        transaction.on_commit(threading.Thread(target=_wake, args=(settings.CELERY_APP,), daemon=True).start)
    return message


def repeats(text: str, author: str, now: datetime) -> bool:
    """Whether this is the latest message over again. Once the model has answered, the same words are a new reply."""
    last = Message.objects.filter(voice=Voice.OPERATOR).select_related("answer").order_by("id").last()
    if not last or now - last.created_at > REPEAT or (last.answer and last.answer.voice == Voice.MODEL):
        return False
    return (last.author, last.text) == (clean(author, 150), clean(text.replace("\r\n", "\n").strip(), TEXT_LIMIT))


def hear(
    text: str,
    author: str,
    now: datetime,
    alert: Alert | None = None,
    action: Action | None = None,
    others: Sequence[Alert] = (),
    **signal: Any,
) -> None:
    """Receives `operator_spoke`. An alert may quote a stranger, so it is kept apart from the operator's words."""
    subject, detail = (f"alert {alert.pk}", alert.text) if alert else ("", "")
    if others:
        subject += f" and {len(others)} more"
    if action:
        subject, detail = f"action {action.pk}, which the operator rejected", f"{action}. {action.reason}"
    text = text.strip()[:TEXT_LIMIT] if one_line(text.strip(), TEXT_LIMIT).strip() else "(No reason given.)"
    say(text, author, now, subject=subject, about=subject and one_line(f"{subject}: {detail}"))


def _wake(app: str) -> None:
    try:
        import_string(app).send_task("agent.tasks.cycle", expires=WAKE_LASTS_SECONDS, retry=False)
    except Exception as error:  # Each transport has errors of its own.
        logger.warning("Cannot wake the agent, so the message waits for the next cycle: %s", error)


def waiting() -> QuerySet[Message]:
    return Message.objects.filter(voice=Voice.OPERATOR, answer=None).order_by("id")


def unread() -> QuerySet[Message]:
    return waiting().filter(place=None)


def wants_answer() -> bool:
    return waiting().filter(silences__lt=MOST_SILENCES).exists()


def next_place() -> int:
    """The next place in the conversation. Only the holder of the cycle's lease gives out places."""
    return int(Message.objects.aggregate(last=Max("place", default=0))["last"]) + 1


def append(voice: Voice, text: str, now: datetime, **fields: Any) -> Message:
    return Message.objects.create(created_at=now, voice=voice, text=text, place=next_place(), **fields)


def take_in(cycle: Cycle) -> list[int]:
    """Put unread messages before the model, as many as one turn can hold. Returns the ids of all that it
    should answer.
    """
    room = tokens.Limits.of_model().scaled(tokens.KEEP) // 2
    for index, message in enumerate(unread()):
        room -= tokens.count(prompt.from_operator(message))
        if index and room < 0:
            break
        Message.objects.filter(pk=message.pk).update(place=next_place(), cycle=cycle)
    return list(waiting().exclude(place=None).values_list("pk", flat=True))


def settle(asked: list[int], answer: Message | None, cycle: Cycle, now: datetime) -> None:
    """After the model's turn, link the messages to its answer, or post a notice of why there is none."""
    messages = waiting().filter(pk__in=asked)
    if cycle.error:
        _notify(MODEL_DOWN, waiting(), cycle, now)
    elif answer:
        messages.update(answer=answer)
    else:
        _notify(NO_ANSWER, messages, cycle, now)
        messages.filter(silences__lt=MOST_SILENCES).update(silences=F("silences") + 1)


def _notify(text: str, messages: QuerySet[Message], cycle: Cycle, now: datetime) -> None:
    newest = messages.last()
    if newest and not Message.objects.filter(voice=Voice.NOTICE, text=text, pk__gt=newest.pk).exists():
        Message.objects.create(created_at=now, voice=Voice.NOTICE, text=text, cycle=cycle)


def set_aside(start: int, cycle: Cycle, now: datetime) -> None:
    """Close the waiting messages before the place `start`, with a notice: the model will never read them."""
    notice = Message.objects.create(created_at=now, voice=Voice.NOTICE, text=SET_ASIDE, cycle=cycle)
    waiting().filter(place__lt=start).update(answer=notice)


def warn_of(deadlines: Mapping[str, datetime], cycle: Cycle, now: datetime) -> None:
    """Tell the operator when the rules will act. The model may have promised to wait, which does not bind them."""
    if deadlines:
        text = (
            f"The plan would still {one_line(', '.join(sorted(deadlines)))}, and the rules will do so from "
            f"{max(now, min(deadlines.values())):%H:%M} UTC. To prevent that, pause or change the policy. "
            "Words alone do not hold them back: only a hold does, which the dashboard then shows."
        )
        Message.objects.create(created_at=now, voice=Voice.NOTICE, text=text, cycle=cycle)


def answer_without_model(now: datetime) -> None:
    """Answer the waiting messages with a notice that no model is set.

    They get no place in the conversation, so a model that is set later cannot act on them unexpectedly.
    """
    if asked := list(waiting().values_list("pk", flat=True)):
        notice = Message.objects.create(created_at=now, voice=Voice.NOTICE, text=NO_MODEL)
        Message.objects.filter(pk__in=asked).update(answer=notice)
