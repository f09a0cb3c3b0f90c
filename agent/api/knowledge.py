"""Directives, lessons, and the agent's proposals to enforce directives."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Path, Router, Schema
from ninja.pagination import paginate
from pydantic import BaseModel, Field

from agent.knowledge import effects, enforcement, proposals, receipts, store
from agent.models import Decision, Knowledge, Proposal
from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Id, Pages, Wary

router = Router(tags=["knowledge"])


class EntryIn(Wary):
    text: str = Field(max_length=store.TEXT_LIMIT)
    expires_at: datetime | None = Field(None, description="In UTC unless it says otherwise.")


class EntryChange(EntryIn):
    text: str = Field("", max_length=store.TEXT_LIMIT)
    enforcement: Literal["keep", "end"] = Field("keep", description="What becomes of what enforces it.")


class EntryOut(BaseModel):
    id: int
    text: str
    author: str
    by_operator: bool = Field(description="True for a directive, and false for a lesson of the agent's.")
    edited_by: str
    state: str = Field(description="in_force, waiting (for room), expired or retired.")
    enforced: bool = Field(description="If not, it is advisory: only the model reads it.")
    enforced_by: list[str]
    alert_id: int | None
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    retired_at: datetime | None


class ChangedOut(EntryOut):
    warning: str = Field(description="Why a setting that enforced it could not be undone. Empty if all is well.")


class ProposalOut(Schema):
    id: int
    directive_id: int | None
    message_id: int | None = Field(description="The operator's message that it carries out, if no directive.")
    setting: str
    value: str
    machine_id: int | None
    instance_id: int | None
    effect: str = Field(description="What the plan would then do, as of the last cycle.")
    change: str = Field(description="While it is pending, what confirming it now would change.")
    expires_at: datetime | None = Field(validation_alias="ends_at")
    decision: Decision
    decided_by: str
    decided_at: datetime | None
    created_at: datetime

    @staticmethod
    def resolve_effect(proposal: Proposal) -> str:
        return str(proposal.facts.get("effect", ""))


class Previewed(Pages):
    """Reads the policy and the machines once for the whole page."""

    def paginate_queryset(self, *args: Any, **options: Any) -> Any:
        page = super().paginate_queryset(*args, **options)
        rows = page["items"] = list(page["items"])
        standing = effects.Standing(rows, clock.now())
        for proposal in rows:
            proposal.change = effects.preview(proposal, standing)
        return page


@router.get("/agent/knowledge", response=list[EntryOut])
def list_knowledge(request: HttpRequest, past: bool = False) -> list[EntryOut]:
    """Newest first. `past` adds the retired and the expired."""
    return _out(Knowledge.objects.all() if past else Knowledge.objects.current(clock.now()))


@router.post("/agent/knowledge", response=EntryOut)
def add_directive(request: HttpRequest, body: EntryIn) -> EntryOut:
    """Past the limit on directives, the answer is 409 with the reason."""
    name = who(request).name
    entry = store.add(body.text, author=name, by_operator=True, now=clock.now(), expires_at=body.expires_at)
    return _out([entry])[0]


@router.patch("/agent/knowledge/{entry_id}", response=ChangedOut)
def edit_knowledge(request: HttpRequest, entry_id: Path[Id], body: EntryChange) -> ChangedOut:
    entry, changes = (
        get_object_or_404(Knowledge, pk=entry_id),
        body.model_dump(exclude_unset=True, exclude={"enforcement"}),
    )
    return _changed(store.edit(entry, who(request).name, clock.now(), body.enforcement, **changes))


@router.delete("/agent/knowledge/{entry_id}", response=ChangedOut)
def retire_knowledge(request: HttpRequest, entry_id: Path[Id]) -> ChangedOut:
    """Retires it, and ends what enforces it."""
    return _changed(store.retire(get_object_or_404(Knowledge, pk=entry_id), who(request).name, clock.now()))


@router.get("/agent/proposals", response=list[ProposalOut])
@paginate(Previewed)
def list_proposals(request: HttpRequest, decision: Decision | None = None) -> QuerySet[Proposal]:
    found = Proposal.objects.select_related("directive")
    return found.filter(decision=decision) if decision else found


@router.post("/agent/proposals/{proposal_id}/confirm", response=ProposalOut)
def confirm(request: HttpRequest, proposal_id: Path[Id]) -> Proposal:
    return proposals.confirm(get_object_or_404(Proposal, pk=proposal_id), who(request).name, clock.now())


@router.post("/agent/proposals/{proposal_id}/decline", response=ProposalOut)
def decline(request: HttpRequest, proposal_id: Path[Id]) -> Proposal:
    return proposals.decline(get_object_or_404(Proposal, pk=proposal_id), who(request).name, clock.now())


def _changed(entry: Knowledge) -> ChangedOut:
    return ChangedOut(**dict(_out([entry])[0]), warning=receipts.not_undone(entry, clock.now()))


def _out(entries: Iterable[Knowledge]) -> list[EntryOut]:
    now, found = clock.now(), []
    enforcing = enforcement.enforcing(now)
    for entry in entries:
        means = [proposal.change for proposal in enforcing.get(entry.pk, ())]
        found.append(EntryOut(**vars(entry), state=entry.state(now), enforced=bool(means), enforced_by=means))
    return found
