"""The two costs that are shown: a machine's running cost while busy, and the all-in cost with boots and idle time."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Max, Q, QuerySet, Sum

from fleet.machines.stored_records import Beliefs
from fleet.models import Instance, Spend, policy_to_show
from fleet.money import ledger
from fleet.rules.demand import Demand
from fleet.rules.lifecycle import ENDED
from fleet.rules.state import FleetState, InstanceState


def all_in(now: datetime) -> float | None:
    """The fleet's dollars over its proofs, in the last 24 clock hours."""
    day = Spend.objects.filter(last_day(now)).aggregate(made=Sum("proofs"), paid=Sum(ledger.TOTAL))
    return day["paid"] / day["made"] if day["made"] else None


def last_day(now: datetime) -> Q:
    return Q(hour__gt=now - timedelta(days=1))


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
    latest = Instance.objects.ours().values("record").annotate(last=Max("id")).values("last")
    return Instance.objects.filter(id__in=latest).defer("cuzk", "shown", "report")
