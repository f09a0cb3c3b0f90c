"""After the clock has been set back, restarts the timers that would otherwise wait for it to catch up."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from fleet.models import Action, Instance, Outcome, Status, locked
from fleet.rules.drain import DEADLINE
from fleet.rules.lifecycle import Phase

SET_BACK = timedelta(minutes=2)  # A smaller step may only be the difference between two of our hosts' clocks.
TIMERS = ("phase_since", "status_since", "message_since", "progress_at", "fed_since", "cordoned_at", "remedied_at")
HEARD = ("heartbeat_at", "report_at")  # These are capped too, or a dead worker would seem alive.


def restart_timers(now: datetime) -> None:
    """Pull back the timers that now lie in the future. The record of what happened, and when, is left as written."""
    if not Status.objects.filter(monitored_at__gt=now + SET_BACK).exists():
        return
    with locked():
        present = Instance.objects.ours().present()
        _cap(present, now, *TIMERS, *HEARD, "held_since", "freed_at")
        _cap(present, now + DEADLINE, "drain_until")
        _cap(present.filter(phase=Phase.UNCONFIRMED), now, "created_at")
        _cap(Instance.objects.all(), now, "launch_failed_at")
        _cap(Action.objects.filter(outcome=Outcome.UNCONFIRMED), now, "updated_at")
        _cap(Action.objects.all(), now, "departed_at")
        _cap(Status.objects.all(), now, "blind_since", "outage_since", "overfull_since", "busy_at")


def _cap(rows: QuerySet[Any], latest: datetime, *fields: str) -> None:
    for field in fields:
        rows.filter(**{f"{field}__gt": latest}).update(**{field: latest})
