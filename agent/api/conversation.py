"""The conversation."""

from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Query, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from agent.conversation import inbox
from agent.models import Message, Voice
from fleet import clock
from fleet.access.auth import ration, who
from fleet.api.common import Id, Pages

router = Router(tags=["agent"])


class MessageIn(Schema):
    text: str


class Narrowing(Schema):
    voice: Voice | None = None
    action: Id | None = None


class MessageOut(Schema):
    id: int
    created_at: datetime
    voice: Voice
    author: str
    text: str
    about: str
    calls: list[dict[str, str]]
    call_id: str
    cycle_id: int | None
    answer_id: int | None
    waiting: bool


@router.post("/agent/messages", response=MessageOut)
def say(request: HttpRequest, body: MessageIn) -> Message:
    """Wakes the agent with a message of up to 4,000 characters. It is `waiting` until `answer_id` names a reply."""
    ration(request, "messages")
    try:
        return inbox.say(body.text, who(request).name, clock.now())
    except inbox.BadMessage as error:
        raise HttpError(422, str(error)) from None


@router.get("/agent/messages", response=list[MessageOut])
@paginate(Pages)
def messages(request: HttpRequest, only: Query[Narrowing]) -> QuerySet[Message]:
    """Lists messages, newest first. With `action`, it lists only the reasoning behind that action."""
    found = Message.objects.filter(cycle__actions=only.action) if only.action else Message.objects.all()
    return found.filter(voice=only.voice) if only.voice else found
