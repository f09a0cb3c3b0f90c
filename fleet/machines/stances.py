"""The one way to set what we have decided about a machine."""

from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from fleet.models import Instance, Machine, locked
from fleet.operator.input_checks import AGENT, NAME_LIMIT, Invalid, Refused, check_machine_id
from fleet.operator.logs import clean
from fleet.rules.state import Stance

REASON_LIMIT = 1000
# So that the agent cannot close the market to us.
AGENTS_PER_HOUR, AGENTS_IN_FORCE, AGENTS_LONGEST = 5, 20, timedelta(days=7)


class OperatorsStance(Refused):
    """Only an operator may change it."""


def set_stance(
    machine_id: int,
    stance: Stance,
    reason: str,
    now: datetime,
    *,
    author: str,
    by_operator: bool,
    expires_at: datetime | None = None,
) -> Machine:
    """Raises OperatorsStance. An operator's word holds until it expires, even if that word is neutral."""
    check_machine_id(machine_id)
    with locked():
        machine = Machine.objects.get_or_create(id=machine_id)[0]
        expired = machine.stance_expires_at and machine.stance_expires_at <= now
        if machine.stance_by_operator and not expired and not by_operator:
            raise OperatorsStance(f"An operator set {machine} to {machine.stance}, and only an operator can change it.")
        machine.stance, machine.stance_reason = stance, clean(reason, REASON_LIMIT)
        machine.stance_author, machine.stance_by_operator = author[:NAME_LIMIT], by_operator
        machine.stance_set_at, machine.stance_expires_at = now, expires_at
        machine.save()
    return machine


def set_agents_stance(machine_id: int, stance: Stance, reason: str, now: datetime, duration: timedelta) -> Machine:
    """Raises Refused."""
    check_machine_id(machine_id)
    if not timedelta() < duration <= AGENTS_LONGEST:
        raise Invalid(f"The agent's stance lasts at most {AGENTS_LONGEST.days} days.")
    with locked():
        others = Machine.objects.filter(stance_by_operator=False).exclude(id=machine_id)
        if others.filter(stance_set_at__gt=now - timedelta(hours=1)).count() >= AGENTS_PER_HOUR:
            raise Refused(f"The agent may set stances on {AGENTS_PER_HOUR} machines an hour.")
        if others.filter(stance_expires_at__gt=now).exclude(stance=Stance.NEUTRAL).count() >= AGENTS_IN_FORCE:
            raise Refused(f"The agent may hold stances on {AGENTS_IN_FORCE} machines. Set one to neutral first.")
        if stance == Stance.BLOCKED and Instance.objects.ours().present().filter(machine=machine_id).exists():
            raise Refused("We have an instance on it, which a block would destroy. Use avoid, or diagnose it.")
        return set_stance(machine_id, stance, reason, now, author=AGENT, by_operator=False, expires_at=now + duration)


def binding(machine: Machine, rented: bool, now: datetime) -> Stance:
    """The stance that the rules obey. Only an operator's block removes an instance, however it came to be there."""
    stance = machine.stance_at(now)
    return Stance.AVOID if stance == Stance.BLOCKED and rented and not machine.stance_by_operator else stance


def blocked(now: datetime) -> QuerySet[Machine]:
    return Machine.objects.filter(Q(stance_expires_at=None) | Q(stance_expires_at__gt=now), stance=Stance.BLOCKED)
