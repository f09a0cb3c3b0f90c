"""How the fleet and its machines are doing, for the summary, the model's tools and the API."""

from dataclasses import dataclass

from django.db.models import Sum

from curio.types import SNAP_UNITS
from fleet.models import Instance, Record
from fleet.readouts import costs, layout
from fleet.rules.health import assess
from fleet.rules.state import FleetState, Stance


@dataclass(frozen=True, slots=True)
class MachinePerf:
    machine_id: int
    gpu_name: str
    num_gpus: int
    proofs: int
    errors: int  # the failed attempts that are the machine's fault
    failures: dict[str, int]  # all failed attempts, by blame
    tasks: dict[str, dict[str, float]]
    busy_hours: float
    rate: float  # believed proofs per busy hour
    bench_rate: float | None
    boots: int
    failed_boots: int
    crashes: int
    dollars: float
    units: float  # the units of work in its proofs
    cost_per_proof: float | None  # all-in: every dollar, over its proofs
    running_cost: float | None  # per unit of work while busy, at its latest rental's price
    stance: Stance


@dataclass(frozen=True, slots=True)
class InstancePerf:
    instance_id: int | None
    machine_id: int | None
    gpu_name: str
    num_gpus: int
    phase: str
    live: bool
    fault: str
    held: str  # what keeps it from working, through no fault of its machine
    pinned: bool
    dph: float
    age_hours: float
    proofs: int
    errors: int
    rate: float
    dollars: float
    cost_per_proof: float | None
    running_cost: float


def machines(state: FleetState, machine_id: int | None = None) -> list[MachinePerf]:
    """One entry per machine and GPU configuration that we have rented, most proofs first."""
    records = Record.objects.filter(machine=machine_id) if machine_id else Record.objects.all()
    running = costs.by_record(state, [machine_id] if machine_id else None)
    snaps = dict(Instance.objects.filter(snaps__gt=0).values_list("record").annotate(Sum("snaps")))
    return [
        MachinePerf(
            machine_id=record.machine_id,
            gpu_name=record.gpu_name,
            num_gpus=record.num_gpus,
            proofs=record.proofs,
            errors=record.errors,
            failures=record.failures,
            tasks=record.tasks,
            busy_hours=record.busy_hours,
            rate=state.rate(record.config),
            bench_rate=state.record(record.config).bench_rate,
            boots=record.boots,
            failed_boots=record.failed_boots,
            crashes=record.crashes,
            dollars=record.dollars,
            units=record.proofs + (SNAP_UNITS - 1) * snaps.get(record.pk, 0),
            cost_per_proof=record.cost_per_proof,
            running_cost=running.get(record.pk),
            stance=state.stance(record.machine_id),
        )
        for record in records.defer("evidence").order_by("-proofs", "machine_id")
    ]


def instances(state: FleetState) -> list[InstancePerf]:
    """Our present instances, oldest first."""
    faults, rows = assess(state).faults, Instance.objects.in_bulk([view.key for view in state.instances])
    return [
        InstancePerf(
            instance_id=view.id,
            machine_id=row.machine_id,
            gpu_name=row.gpu_name,
            num_gpus=row.num_gpus,
            phase=view.phase,
            live=view.is_live(state.now),
            fault=faults[view.key].text if view.key in faults else "",
            held=held.text if (held := layout.held(view, state)) else "",
            pinned=row.pinned,
            dph=view.billing,
            age_hours=(state.now - row.created_at).total_seconds() / 3600,
            proofs=row.proofs,
            errors=row.errors,
            rate=state.rate(view.config),
            dollars=row.dollars,
            cost_per_proof=row.cost_per_proof,
            running_cost=state.running_cost(view),
        )
        for view in state.instances
        for row in [rows[view.key]]
    ]
