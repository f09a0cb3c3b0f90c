"""The two costs that are shown: a machine's running cost while busy, and the all-in cost with boots and idle time."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, QuerySet

from fleet.machines.stored_records import Beliefs
from fleet.models import Instance, policy_to_show
from fleet.money import ledger_sums
from fleet.operator.periods import Period
from fleet.rules.demand import Demand
from fleet.rules.lifecycle import ENDED
from fleet.rules.state import FleetState, InstanceState


def all_in(now: datetime) -> float | None:
    """The fleet's dollars over its proofs, in the last 24 clock hours."""
    return ledger_sums.total(last_day(now)).per_proof


def last_day(now: datetime) -> Period:
    return Period(now - timedelta(days=1) + timedelta.resolution)


def beliefs(now: datetime) -> FleetState:
    """As much of the state as `running` needs."""
    return FleetState(now, policy_to_show(), Demand(), now, records=Beliefs([]))


def running(row: Instance, state: FleetState) -> float | None:
    """The rules' figure, per unit of work. None if it is not ours, or has ended on a machine that never proved."""
    if not row.ours or (row.phase in ENDED and not state.record(row.config).proofs):
        return None
    view = InstanceState(row.pk, row.vast_id, row.config, row.life, row.dph, download_per_gb=row.download_per_gb)
    return state.running_cost(view)


def by_record(state: FleetState, machine_ids: Iterable[int] | None = None) -> dict[int | None, float | None]:
    """Running costs, each at the price of that record's latest rental."""
    rentals = latest_rentals() if machine_ids is None else latest_rentals().filter(machine__in=list(machine_ids))
    return {row.record_id: running(row, state) for row in rentals}


def latest_rentals() -> QuerySet[Instance]:
    """One for each record."""
    later = Instance.objects.ours().filter(record=OuterRef("record"), id__gt=OuterRef("id"))
    return Instance.objects.ours().filter(~Exists(later), record__isnull=False).defer("cuzk", "shown", "report")
