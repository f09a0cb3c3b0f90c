"""The one way to set what we have decided about a machine."""

from datetime import datetime

from django.db.models import Q, QuerySet

from fleet.logs import clean
from fleet.models import Machine, locked
from fleet.rules.state import Stance

REASON_LIMIT = 1000


class OperatorsStance(Exception):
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
    with locked():
        machine = Machine.objects.get_or_create(id=machine_id)[0]
        expired = machine.stance_expires_at and machine.stance_expires_at <= now
        if machine.stance_by_operator and not expired and not by_operator:
            raise OperatorsStance(f"An operator set {machine} to {machine.stance}, and only an operator can change it.")
        machine.stance, machine.stance_reason = stance, clean(reason, REASON_LIMIT)
        machine.stance_author, machine.stance_by_operator = author[:150], by_operator
        machine.stance_set_at, machine.stance_expires_at = now, expires_at
        machine.save()
    return machine


def blocked(now: datetime) -> QuerySet[Machine]:
    return Machine.objects.filter(Q(stance_expires_at=None) | Q(stance_expires_at__gt=now), stance=Stance.BLOCKED)
