"""Confirmed proposals: whether each still holds, and how it follows its directive."""

from datetime import datetime

from django.db.models import QuerySet

from agent.knowledge import effects
from agent.knowledge.effects import Standing
from agent.models import Decision, Knowledge, Proposal
from fleet.models import Machine, ScheduledChange
from fleet.operator import overrides
from fleet.rules.policy import PolicyError


def enforcing(now: datetime) -> dict[int, list[Proposal]]:
    """By directive, the confirmed proposals that still hold. A directive with none is advisory."""
    confirmed = Proposal.objects.filter(decision=Decision.CONFIRMED, directive__in=Knowledge.objects.in_force(now))
    confirmed = confirmed.filter(instance_id=None)
    found: dict[int, list[Proposal]] = {}
    rows = list(confirmed.select_related("directive", "scheduled"))
    standing = Standing(rows, now)
    for proposal in rows:
        if lasts(proposal, standing):
            found.setdefault(proposal.directive_id or 0, []).append(proposal)
    return found


def follow(directive: Knowledge, now: datetime) -> None:
    """It was edited or retired, and what enforces it takes its new end."""
    for proposal in directive.proposals.filter(decision=Decision.CONFIRMED, instance_id=None):
        scheduled = ScheduledChange.objects.filter(proposal=proposal, finished_at=None)
        scheduled.update(ends_at=proposal.ends_at)
        if proposal.ends_at and proposal.ends_at <= now:  # Or one that had yet to begin would seem to have been missed.
            scheduled.filter(opened_at=None).update(finished_at=now)
        _stance_of(proposal, now).update(stance_expires_at=proposal.ends_at)
        proposal.change = effects.sentence(proposal)
        proposal.save(update_fields=["change"])
    overrides.keep_up(now)


def end(directive: Knowledge, now: datetime) -> None:
    """What was confirmed for its old words ends. Call `follow` afterwards."""
    directive.proposals.filter(decision=Decision.CONFIRMED).exclude(expires_at__lte=now).update(expires_at=now)


def lasts(proposal: Proposal, standing: Standing) -> bool:
    if proposal.ends_at and proposal.ends_at <= standing.now:
        return False
    if proposal.instance_id:
        return True  # An order is carried out once.
    if proposal.machine_id:
        return standing.machines[proposal.machine_id].stance_at(standing.now) == proposal.value
    if (row := proposal.scheduled) and (row.weekly or not row.opened_at):
        return not row.finished_at
    try:
        return overrides.applied(standing.policy, proposal.setting, proposal.value) == standing.policy
    except PolicyError:
        return False


def reason(proposal: Proposal) -> str:
    return f"For {proposal.about}, by {proposal}."


def _stance_of(proposal: Proposal, now: datetime) -> QuerySet[Machine]:
    """Its machine, unless that stance has ended or been set again."""
    as_set = {"stance_set_at": proposal.decided_at, "stance_reason": reason(proposal), "stance": proposal.value}
    return Machine.objects.filter(id=proposal.machine_id or 0, **as_set).exclude(stance_expires_at__lte=now)
