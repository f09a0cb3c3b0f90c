"""What an operator tells the agent from its pages."""

from datetime import datetime

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from agent.conversation import inbox
from agent.knowledge import holds, proposals, receipts, store
from agent.models import Hold, Knowledge, Proposal
from fleet import clock
from fleet.access.auth import who
from fleet.models import locked
from fleet.operator.input_checks import Invalid
from fleet.views import ends
from fleet.views.asking import expiry
from fleet.views.questions import change_or_ask, check_version
from fleet.views.replies import Receipt, change


@change
def say(request: HttpRequest) -> str:
    text, author, now = request.POST.get("text", ""), who(request).name, clock.now()
    try:
        with locked():
            if inbox.repeats(text, author, now):
                return "You have just sent that message, so it was not sent again."
            inbox.say(text, author, now)
    except inbox.BadMessage as error:
        raise Invalid(str(error)) from None
    return "Sent."


@change
def add(request: HttpRequest) -> str:
    now = clock.now()
    return receipts.added(*store.add_once(request.POST.get("text", ""), who(request).name, now, expiry(request, now)))


@change_or_ask
def edit(request: HttpRequest, entry_id: int) -> Receipt:
    with locked():
        entry = get_object_or_404(Knowledge, pk=entry_id)
        end = expiry(request, clock.now()) or entry.expires_at
        return rewrite(request, entry, request.POST.get("text", ""), end)


def rewrite(request: HttpRequest, entry: Knowledge, text: str, end: datetime | None) -> Receipt:
    """For the console and the admin. Raises Refused or Ask."""
    if not entry.retired_at:
        stored, typed = _worded(entry.text, entry.expires_at), _worded(text, end)
        check_version(request, entry.version, entry, entry.edited_by, stored, typed)
    enforced = request.POST.get("enforcement", "")
    return receipts.edit(entry, who(request).name, clock.now(), enforced, text=text, expires_at=end)


def _worded(text: str, end: datetime | None) -> str:
    return f"{text}\n({ends.worded(end)})" if end else text


@change
def retire(request: HttpRequest, entry_id: int) -> Receipt:
    return receipts.retire(get_object_or_404(Knowledge, pk=entry_id), who(request).name, clock.now())


@change
def lift(request: HttpRequest, hold_id: int) -> str:
    return holds.lift(get_object_or_404(Hold, pk=hold_id), who(request).name, clock.now())


@change
def confirm(request: HttpRequest, proposal_id: int) -> str:
    proposal = get_object_or_404(Proposal, pk=proposal_id)
    return f"Confirmed. {proposals.confirm(proposal, who(request).name, clock.now()).change}"


@change
def decline(request: HttpRequest, proposal_id: int) -> str:
    return f"Declined {proposals.decline(get_object_or_404(Proposal, pk=proposal_id), who(request).name, clock.now())}."
