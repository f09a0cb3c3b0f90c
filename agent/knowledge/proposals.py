"""From a directive's words to a stance or a setting: the agent proposes, and an operator decides."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import Q, QuerySet

from agent.models import Decision, Knowledge, Proposal
from fleet.machines import stances
from fleet.models import Instance, Machine, Override, current_policy, locked
from fleet.operator import overrides
from fleet.operator.input_checks import NAME_LIMIT, Invalid, Refused, check_machine_id, checked, to_come
from fleet.rules.policy import Policy, PolicyError
from fleet.rules.state import Stance
from fleet.rules.words import counted

STANCE = "stance"
UNTIL = re.compile(r"until ([0-9: -]+ UTC|its directive is retired)")
VALUE_LIMIT, PER_HOUR = 200, 6
# These choose what code runs and who is trusted, which is too much for one click on a model's word.
NOT_PROPOSED = ("image", "allow_newer_curio", "legacy_networks")


class Standing:
    """What these proposals would change. Each part is read once, however many they are."""

    def __init__(self, proposals: Iterable[Proposal], now: datetime) -> None:
        self.machine_ids, self.now = {proposal.machine_id for proposal in proposals if proposal.machine_id}, now

    @cached_property
    def policy(self) -> Policy:
        return current_policy()

    @cached_property
    def stances(self) -> dict[int, Stance]:
        known = {row.pk: row.stance_at(self.now) for row in Machine.objects.filter(id__in=self.machine_ids)}
        return dict.fromkeys(self.machine_ids, Stance.NEUTRAL) | known

    @cached_property
    def operators_reasons(self) -> dict[int, str]:
        """For each machine on which an operator's stance is in force."""
        theirs = Machine.objects.filter(id__in=self.machine_ids, stance_by_operator=True)
        in_force = theirs.exclude(stance=Stance.NEUTRAL).exclude(stance_expires_at__lte=self.now)
        return dict(in_force.values_list("id", "stance_reason"))

    @cached_property
    def unpinned(self) -> Counter[int]:
        rented = Instance.objects.ours().present().filter(machine__in=self.machine_ids, pinned=False)
        return Counter(rented.values_list("machine", flat=True))


def propose(
    directive_id: int,
    setting: str,
    value: str,
    now: datetime,
    *,
    machine_id: int | None = None,
    expires_at: datetime | None = None,
) -> Proposal:
    """Raises Refused. It replaces a pending proposal for the same thing, so what an id stands for never changes."""
    setting, value = checked(setting, 40, "setting").strip().lower(), checked(value, VALUE_LIMIT, "value").strip()
    with locked():
        directive = Knowledge.objects.in_force(now).filter(by_operator=True, pk=directive_id).first()
        if not directive:
            raise Invalid(f"No directive {directive_id} is in force.")
        same = {"directive": directive, "setting": setting, "machine_id": machine_id if setting == STANCE else None}
        value = value.lower() if setting == STANCE else value
        proposal = Proposal(**same, value=value, created_at=now, expires_at=to_come(expires_at, now))
        standing = Standing([proposal], now)
        proposal.change = _describe(proposal, standing)
        earlier = Proposal.objects.filter(**same)
        if earlier.filter(value=value, decision=Decision.DECLINED, decided_at__gte=directive.updated_at).exists():
            raise Refused("An operator has declined that.")
        if any(_holds(old, standing) for old in earlier.filter(value=value, decision=Decision.CONFIRMED)):
            raise Refused("That is already enforced.")
        if Proposal.objects.filter(created_at__gt=now - timedelta(hours=1)).count() >= PER_HOUR:
            raise Refused(f"The agent may make {PER_HOUR} proposals an hour.")
        _withdraw(earlier, now)
        proposal.save()
    return proposal


def confirm(proposal: Proposal, author: str, now: datetime) -> Proposal:
    """Checks it again, and makes the change as this operator's. Raises Refused."""
    lapse(now)
    with locked():
        _decide(proposal, Decision.CONFIRMED, author, now)
        proposal.change = _describe(proposal, Standing([proposal], now))
        if proposal.machine_id:
            stances.set_stance(
                proposal.machine_id,
                Stance(proposal.value),
                _reason(proposal),
                now,
                author=author,
                by_operator=True,
                expires_at=proposal.ends_at,
            )
        else:
            proposal.override = overrides.begin(proposal.setting, proposal.value, author, proposal.ends_at)
        proposal.save()
    return proposal


def decline(proposal: Proposal, author: str, now: datetime) -> Proposal:
    with locked():
        _decide(proposal, Decision.DECLINED, author, now)
        proposal.save()
    return proposal


def preview(proposal: Proposal, standing: Standing) -> str:
    """What confirming it now would change; once it is decided, what it was."""
    try:
        return _describe(proposal, standing) if proposal.decision == Decision.PENDING else proposal.change
    except Refused as error:
        return f"It can no longer be confirmed. {error}"


def enforcing(now: datetime) -> dict[int, list[Proposal]]:
    """By directive, the confirmed proposals that still hold. A directive with none is advisory."""
    confirmed = Proposal.objects.filter(decision=Decision.CONFIRMED, directive__in=Knowledge.objects.in_force(now))
    found: dict[int, list[Proposal]] = {}
    rows = list(confirmed.select_related("directive", "override"))
    standing = Standing(rows, now)
    for proposal in rows:
        if _holds(proposal, standing):
            found.setdefault(proposal.directive_id, []).append(proposal)
    return found


def follow(directive: Knowledge, now: datetime) -> None:
    """It was edited or retired. Pending proposals were for its old words; confirmed ones take its new end."""
    _withdraw(directive.proposals.all(), now)
    for proposal in directive.proposals.filter(decision=Decision.CONFIRMED):
        Override.objects.filter(proposal=proposal, ended_at=None).update(expires_at=proposal.ends_at)
        _stance_of(proposal, now).update(stance_expires_at=proposal.ends_at)
        proposal.change = UNTIL.sub(_until(proposal), proposal.change)
        proposal.save(update_fields=["change"])
    overrides.expire(now)


def lapse(now: datetime) -> None:
    _withdraw(Proposal.objects.filter(Q(expires_at__lte=now) | Q(directive__expires_at__lte=now)), now)


def _decide(proposal: Proposal, decision: Decision, author: str, now: datetime) -> None:
    proposal.refresh_from_db()
    if proposal.decision != Decision.PENDING:
        raise Refused(f"Proposal {proposal.pk} is not pending: it is {proposal.decision}.")
    proposal.decision, proposal.decided_by, proposal.decided_at = decision, author[:NAME_LIMIT], now


def _withdraw(proposals: QuerySet[Proposal], now: datetime) -> None:
    proposals.filter(decision=Decision.PENDING).update(decision=Decision.WITHDRAWN, decided_at=now)


def _for(proposal: Proposal) -> str:
    return f"For directive {proposal.directive_id},"


def _reason(proposal: Proposal) -> str:
    return f"{_for(proposal)} by {proposal}."


def _until(proposal: Proposal) -> str:
    return f"until {proposal.ends_at:%Y-%m-%d %H:%M} UTC" if proposal.ends_at else "until its directive is retired"


def _stance_of(proposal: Proposal, now: datetime) -> QuerySet[Machine]:
    """Its machine, unless that stance has ended or been set again."""
    as_set = {"stance_set_at": proposal.decided_at, "stance_reason": _reason(proposal), "stance": proposal.value}
    return Machine.objects.filter(id=proposal.machine_id or 0, **as_set).exclude(stance_expires_at__lte=now)


def _holds(proposal: Proposal, standing: Standing) -> bool:
    if proposal.ends_at and proposal.ends_at <= standing.now:
        return False
    if proposal.machine_id:
        return standing.stances[proposal.machine_id] == proposal.value
    policy = standing.policy
    try:
        return overrides.applied(policy, proposal.setting, proposal.value) == policy
    except PolicyError:
        return False


def _describe(proposal: Proposal, standing: Standing) -> str:
    """Raises Refused if it cannot be done."""
    until = _until(proposal)
    if proposal.setting == STANCE:
        return _describe_stance(proposal, until, standing)
    if proposal.setting in NOT_PROPOSED:
        raise Invalid(f"Only an operator's own edit can change {proposal.setting}.")
    policy = standing.policy
    try:
        changed = overrides.applied(policy, proposal.setting, proposal.value)
    except PolicyError as error:
        raise Invalid(str(error)) from None
    before, after = (each.as_text()[proposal.setting] or "unset" for each in (policy, changed))
    if before == after:
        return f"Keep {proposal.setting} at “{after}” {until}."
    return f"Change {proposal.setting} from “{before}” to “{after}” {until}."


def _describe_stance(proposal: Proposal, until: str, standing: Standing) -> str:
    if not proposal.machine_id or proposal.value not in tuple(Stance):
        raise Invalid(f"A stance needs a machine_id, and one of these values: {', '.join(Stance)}.")
    check_machine_id(proposal.machine_id)
    reason = standing.operators_reasons.get(proposal.machine_id)
    if reason is not None and not reason.startswith(_for(proposal)):
        # It would end at neutral, and so undo what the operator meant to outlast it.
        raise Invalid(f"An operator's stance on machine {proposal.machine_id} is in force. Only they can change it.")
    rented = standing.unpinned[proposal.machine_id]
    loss = f" The plan will destroy our {counted(rented, 'instance')} on it."
    return (
        f"Change machine {proposal.machine_id} from {standing.stances[proposal.machine_id]} to {proposal.value} "
        f"{until}, and then to neutral.{loss if rented and proposal.value == Stance.BLOCKED else ''}"
    )
