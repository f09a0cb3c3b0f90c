"""What an operator tells the agent from its pages."""

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from agent.conversation import inbox
from agent.knowledge import holds, proposals, store
from agent.models import Hold, Knowledge, Proposal
from fleet import clock
from fleet.access.auth import who
from fleet.operator.input_checks import Invalid
from fleet.views.asking import expiry
from fleet.views.replies import change


@change
def say(request: HttpRequest) -> str:
    try:
        inbox.say(request.POST.get("text", ""), who(request).name, clock.now())
    except inbox.BadMessage as error:
        raise Invalid(str(error)) from None
    return "Sent."


@change
def add(request: HttpRequest) -> str:
    text, now = request.POST.get("text", ""), clock.now()
    entry = store.add(text, author=who(request).name, by_operator=True, now=now, expires_at=expiry(request, now))
    return f"Added {entry}."


@change
def edit(request: HttpRequest, entry_id: int) -> str:
    entry, now = get_object_or_404(Knowledge, pk=entry_id), clock.now()
    text, expires_at = request.POST.get("text", ""), expiry(request, now) or entry.expires_at
    enforcement = request.POST.get("enforcement", "")
    return f"Saved {store.edit(entry, who(request).name, now, enforcement, text=text, expires_at=expires_at)}."


@change
def retire(request: HttpRequest, entry_id: int) -> str:
    return f"Retired {store.retire(get_object_or_404(Knowledge, pk=entry_id), who(request).name, clock.now())}."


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
