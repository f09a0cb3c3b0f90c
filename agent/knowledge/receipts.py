"""What an operator is told after changing a directive, with what became of each thing that enforced it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from agent.knowledge import enforcement, store
from agent.models import Knowledge, Proposal
from fleet.models import Alert, Machine, Override, locked, policy_to_show
from fleet.views.replies import Receipt


def added(entry: Knowledge, new: bool) -> str:
    return f"Added {entry}." if new else f"{str(entry).capitalize()} already says that, so it was not added again."


def retire(entry: Knowledge, author: str, now: datetime) -> Receipt:
    with locked():
        entry.refresh_from_db()
        done = f"{entry.retired_by} had already retired {entry}." if entry.retired_at else f"Retired {entry}."
        before = _values(means := enforcement.enforcing(now).get(entry.pk, []), now)
        store.retire(entry, author, now)
        return _outcome(entry, done, before, _values(means, now), now)


def edit(entry: Knowledge, author: str, now: datetime, enforced: str, **changes: Any) -> Receipt:
    """Raises Refused."""
    with locked():
        means = enforcement.enforcing(now).get(entry.pk, []) if enforced == store.END else []
        before = _values(means, now)
        store.edit(entry, author, now, enforced, **changes)
        return _outcome(entry, f"Saved {entry}.", before, _values(means, now), now)


def not_undone(entry: Knowledge, now: datetime) -> str:
    """Why settings that were made for this directive have outlived it. Empty if none has."""
    live = Override.objects.filter(change__proposal__directive=entry, change__ends_at__lte=now, ended_at=None)
    settings = live.values_list("setting", flat=True)
    reasons = Alert.objects.open().filter(key__in=[f"override:{setting}" for setting in settings])
    return " ".join(reasons.values_list("text", flat=True))


def _values(means: Iterable[Proposal], now: datetime) -> dict[str, str]:
    """The present value of each stance and setting that these proposals set."""
    values = {}
    for proposal in means:
        if proposal.machine_id:
            machine = Machine.objects.get(id=proposal.machine_id)
            values[f"The stance on {machine}"] = str(machine.stance_at(now))
        else:
            values[f"The setting {proposal.setting}"] = policy_to_show().as_text()[proposal.setting] or "unset"
    return values


def _outcome(entry: Knowledge, done: str, before: dict[str, str], after: dict[str, str], now: datetime) -> Receipt:
    facts = [f"{name} is {'still' if value == before[name] else 'now'} {value}." for name, value in after.items()]
    if why := not_undone(entry, now):
        return Receipt(
            " ".join([f"{done.removesuffix('.')}, but its setting was not undone.", *facts, why]), done=False
        )
    return Receipt(" ".join([done, *facts]))
