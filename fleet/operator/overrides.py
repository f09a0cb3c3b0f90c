"""Temporary changes to the policy. They stack, end in any order, and yield to what an operator sets since."""

from datetime import datetime

from django.db.models import QuerySet

from fleet.models import Override, current_policy, locked
from fleet.models.control import store_policy
from fleet.operator import alerts
from fleet.operator.input_checks import NAME_LIMIT
from fleet.rules.concerns import Concern, Severity
from fleet.rules.narrowing import narrowed
from fleet.rules.policy import Policy, PolicyError
from vast import QueryError

FILTER = "offer_filter"
REVERT = "the end of a temporary change"  # as the author of a policy's version


def applied(policy: Policy, setting: str, value: str) -> Policy:
    """For offer_filter, `value` is conditions to add. Raises PolicyError."""
    return policy.changed({setting: _over(policy.as_text().get(setting, ""), setting, value)})


def begin(setting: str, value: str, author: str, expires_at: datetime | None) -> Override:
    """Raises PolicyError."""
    with locked():
        before = current_policy().as_text().get(setting, "")
        store_policy({setting: _over(before, setting, value)}, author)
        return Override.objects.create(
            setting=setting, value=value, before=before, author=author[:NAME_LIMIT], expires_at=expires_at
        )


def expire(now: datetime) -> None:
    """One that cannot be undone stays, with an alert, and is tried again at each pass."""
    live, stuck = Override.objects.filter(ended_at=None), []
    # Newest first, since a later change may rest on an earlier one, as min_instances does on max_instances.
    for setting in dict.fromkeys(live.filter(expires_at__lte=now).values_list("setting", flat=True)):
        try:
            _unwind(setting, live.filter(setting=setting), now)
        except PolicyError as error:
            text = f"The temporary {setting} has expired, but cannot be undone: {error}. Set {setting} yourself."
            stuck.append(Concern(f"override:{setting}", Severity.WARNING, text))
    alerts.sync(stuck, "policy", now)


def _unwind(setting: str, live: QuerySet[Override], now: datetime) -> None:
    """Go back to the value under them all, and lay on again those that last."""
    with locked():
        if not (stack := list(live.order_by("id"))):
            return
        value = stack[0].before
        for row in stack:
            if row.expires_at and row.expires_at <= now:
                row.ended_at = now
            else:
                row.before, value = value, _over(value, setting, row.value)
            row.save()
        store_policy({setting: value}, REVERT, restoring=True)


def _over(before: str, setting: str, value: str) -> str:
    try:
        return narrowed(before, value) if setting == FILTER else value
    except QueryError as error:
        raise PolicyError({setting: str(error)}) from None
