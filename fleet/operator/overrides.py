"""Applies the schedule: reads its timetable, advances it to the present, and stores what has changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from django.db.models import Q

from fleet.models import Override, ScheduledChange, current_policy, locked
from fleet.models.control import store_policy
from fleet.operator import alerts
from fleet.operator.input_checks import NAME_LIMIT
from fleet.rules.concerns import Concern, Severity
from fleet.rules.policy import Policy
from fleet.rules.timetable import Timetable, Turn, advanced, over

REVERT = "the end of a temporary change"  # The author of a policy's version begins so, if nothing began with it.
ALERT_LASTS = timedelta(days=1)  # after a change that could not be applied has finished


def applied(policy: Policy, setting: str, value: str) -> Policy:
    """With the agent's proposal made. For offer_filter, `value` is conditions to add. Raises PolicyError."""
    return policy.changed({setting: over(policy.as_text().get(setting, ""), setting, value, narrows=True)})


def timetable(policy: Policy) -> Timetable:
    """As it was last stored."""
    if not (changes := {row.pk: row.change for row in ScheduledChange.objects.filter(finished_at=None)}):
        return Timetable(policy)
    live = Override.objects.filter(ended_at=None, change__in=changes).order_by("id")
    return Timetable(policy, changes, [row.layer for row in live])


def keep_up(now: datetime) -> Timetable | None:
    """Begin and end what is due. An end that cannot be applied raises an alert, and is tried again each time."""
    table = None
    if ScheduledChange.objects.filter(finished_at=None).exists():
        with locked():
            table = advanced(stored := timetable(current_policy()), now)
            _store(stored, table, now)
    alerts.sync(_concerns(table, now), "policy", now)
    return table


def _store(stored: Timetable, table: Timetable, now: datetime) -> None:
    rows = ScheduledChange.objects.in_bulk(table.changes)
    for key, change in table.changes.items():
        if (finished := table.finished(change, now)) or change != stored.changes[key]:
            row = rows[key]
            row.record(change, now if finished else None)
            if change.open:
                row.overrides.filter(ended_at=None).update(expires_at=row.closes_at)
    kept = {layer.key for layer in table.layers}
    Override.objects.filter(pk__in={layer.key for layer in stored.layers if layer.key} - kept).update(ended_at=now)
    for layer in table.layers:
        row = rows[layer.change]
        if not layer.key:
            terms = {"setting": layer.setting, "value": layer.value, "before": layer.before}
            row.overrides.create(**terms, author=row.author, expires_at=row.closes_at)
        elif layer not in stored.layers:
            Override.objects.filter(pk=layer.key).update(before=layer.before)
    if table.policy != stored.policy:
        store_policy(table.policy.model_dump(), _author(table.turns, rows), restoring=True)


def _author(turns: Sequence[Turn], rows: dict[int, ScheduledChange]) -> str:
    """For the policy's history."""
    began = [f"{turn.change.author} ({turn.change})" for turn in turns if turn.began]
    ended = [
        f"{row}, by {row.author}" + f", cancelled by {row.cancelled_by}" * bool(row.cancelled_by)
        for row in dict.fromkeys(rows[turn.change.key] for turn in turns if not turn.began)
    ]
    return "; ".join(began + [f"{REVERT} ({'; '.join(ended)})"] * bool(ended))[:NAME_LIMIT]


def _concerns(table: Timetable | None, now: datetime) -> Iterator[Concern]:
    for layer, error in table.stuck.items() if table else ():
        name = layer.setting
        text = f"The temporary {name} has expired, but cannot be undone: {error}. Set {name} yourself."
        yield Concern(f"override:{name}", Severity.WARNING, text)
    lately = Q(finished_at=None) | Q(finished_at__range=(now - ALERT_LASTS, now + ALERT_LASTS))
    for row in ScheduledChange.objects.filter(lately, cancelled_by="").exclude(problem=""):
        text = f"{str(row).capitalize()} ({row.change.settings}, by {row.author}) came due. {row.problem}"
        yield Concern(f"schedule:{row.pk}", Severity.WARNING, text)
