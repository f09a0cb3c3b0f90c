"""Machines: their records, their stances, and what they have measured."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any

from django.db.models import F, Prefetch, QuerySet, Window
from django.db.models.fields.json import KT
from django.db.models.functions import RowNumber
from django.http import HttpRequest
from ninja import Path, Query, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate
from pydantic import BaseModel, Field, ValidationInfo, field_validator

from fleet import clock
from fleet.access.auth import who
from fleet.api.common import Body, Id, Ok, Pages, Previewable, Wary, go_router, running_cost
from fleet.gate import orders, previews
from fleet.legacy import kept
from fleet.machines import stances
from fleet.models import Machine, Record, Sample
from fleet.operator.input_checks import to_come
from fleet.readouts import costs, machine_ranking, ranked_offers
from fleet.rules.state import Stance

SERIES = {Sample.Kind.BENCHMARK: "benchmarks", Sample.Kind.ROUND_TRIP: "round_trips"}

router = Router(tags=["machines"])
go = go_router("machines")


class RecordOut(Schema):
    gpu_name: str
    num_gpus: int
    proofs: int
    errors: int
    failures: dict[str, int] = Field(description="All failed attempts, by blame.")
    tasks: dict[str, dict[str, float]]
    busy_hours: float
    measured: float | None = Field(description="Proofs per hour, over its latest busy hours.")
    boots: int
    failed_boots: int
    crashes: int
    dollars: float
    cost_per_proof: float | None
    running_cost: float | None

    @staticmethod
    def resolve_running_cost(record: Record, context: dict[str, Any]) -> float | None:
        return _running_cost([record], context)


class MachineOut(Schema):
    machine_id: int = Field(validation_alias="id")
    location: str
    stance: Stance
    stance_reason: str
    stance_author: str
    stance_expires_at: datetime | None
    last_failure: str
    avoid_until: datetime | None
    proofs: int
    errors: int = Field(description="Failed attempts that were its own fault.")
    error_rate: float | None = Field(description="Its errors over its proofs and errors.")
    dollars: float
    cost_per_proof: float | None = Field(description="Its all-in cost: all its dollars over its proofs.")
    running_cost: float | None = Field(description="Dollars per unit of work while busy, as it was last rented.")
    records: list[RecordOut]

    @staticmethod
    def resolve_running_cost(machine: Machine, context: dict[str, Any]) -> float | None:
        return _running_cost(machine.records.all(), context)

    @staticmethod
    def resolve_stance(machine: Machine) -> Stance:
        return machine.stance_at(clock.now())


def _running_cost(records: Iterable[Record], context: dict[str, Any]) -> float | None:
    rentals = [rental for record in records for rental in record.instances.all()]
    return running_cost(max(rentals, key=lambda rental: rental.pk), context) if rentals else None


def _with_records(machines: QuerySet[Machine]) -> QuerySet[Machine]:
    return machines.prefetch_related("records", Prefetch("records__instances", costs.latest_rentals()))


class Listing(BaseModel):
    order: machine_ranking.Order = Field("id", description='A "-" reverses it. Nulls always come last.')
    q: str = Field("", description="Words of its id, GPU, place, stance's reason or notes.")
    stance: Stance | None = None

    @field_validator("order", "stance", mode="before")
    @classmethod
    def _as_typed(cls, value: str, field: ValidationInfo) -> Any:
        return value.strip().lower() or cls.model_fields[field.field_name or ""].default

    def machines(self) -> QuerySet[Machine]:
        return machine_ranking.ranked(self.order, self.q, self.stance, clock.now())


class StanceIn(Previewable, Wary):
    stance: Stance
    reason: str = Field("", max_length=stances.REASON_LIMIT)
    expires_at: datetime | None = Field(None, description="In UTC unless it says otherwise.")

    @field_validator("stance", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value


class StanceOut(BaseModel):
    machine_id: int
    stance: Stance
    reason: str
    author: str
    expires_at: datetime | None
    message: str


class BadHostIn(Body):
    machine_id: Id = Field(description="As a string or a number.")
    reason: str = Field("", max_length=stances.REASON_LIMIT)

    @field_validator("machine_id", mode="before")
    @classmethod
    def _not_a_truth(cls, value: Any) -> Any:
        return str(value) if isinstance(value, bool) else value


class BadHostOut(BaseModel):
    machine_id: str
    reason: str
    added_at: datetime | None
    author: str
    expires_at: datetime | None


@router.get("/machines", response=list[MachineOut])
@paginate(Pages)
def machines(request: HttpRequest, listing: Query[Listing]) -> QuerySet[Machine]:
    """Each that we have rented, noted or taken a stance on. By cost, those with no proof come last."""
    return _with_records(listing.machines())


@router.get("/machines/{machine_id}", response=MachineOut)
def machine(request: HttpRequest, machine_id: Path[Id]) -> Machine:
    """Its rentals are at /api/instances?machine_id=, and its series at /api/host-perf."""
    if found := _with_records(machine_ranking.with_figures(Machine.objects.all())).filter(id=machine_id).first():
        return found
    raise HttpError(404, f"We know of no machine {machine_id}.")


@router.put("/machines/{machine_id}/stance", response=StanceOut)
def put_stance(request: HttpRequest, machine_id: Path[Id], body: StanceIn) -> StanceOut:
    author, until = who(request).name, to_come(body.expires_at, clock.now())
    machine = Machine(stance_reason=body.reason, stance_author=author, stance_expires_at=until)
    if not body.preview:
        machine = orders.set_stance(machine_id, body.stance, body.reason, author, until)
    return StanceOut(
        machine_id=machine_id,
        stance=body.stance,
        reason=machine.stance_reason,
        author=machine.stance_author,
        expires_at=machine.stance_expires_at,
        message=previews.of_stance(body.stance, [machine_id]).text,
    )


@go.get("/bad-host", response=list[BadHostOut])
def bad_hosts(request: HttpRequest) -> list[BadHostOut]:
    """The machines whose stance is `blocked`."""
    return [
        BadHostOut(
            machine_id=str(machine.id),
            reason=machine.stance_reason,
            added_at=machine.stance_set_at,
            author=machine.stance_author,
            expires_at=machine.stance_expires_at,
        )
        for machine in stances.blocked(clock.now()).order_by("-stance_set_at")
    ]


@go.post("/bad-host", response=Ok)
def block(request: HttpRequest, body: BadHostIn) -> Ok:
    """The plan then stops any instance on it that is not pinned, and destroys it after 15 minutes."""
    orders.set_stance(body.machine_id, Stance.BLOCKED, body.reason, who(request).name)
    return Ok()


@go.delete("/bad-host/{machine_id}", response=Ok)
def unblock(request: HttpRequest, machine_id: Path[Id]) -> Ok:
    if stances.blocked(clock.now()).filter(id=machine_id).exists():
        orders.set_stance(machine_id, Stance.NEUTRAL, "Unblocked.", who(request).name)
    return Ok()


@go.get("/api/host-perf", response=list[dict[str, Any]])
def host_perf(
    request: HttpRequest, machine_id: Id | None = None, points: Annotated[int, Field(ge=1, le=1000)] = 50
) -> list[dict[str, Any]]:
    """Per GPU configuration: the best benchmark ever, the latest one's date, and the last `points` of each series."""
    samples = Sample.objects.filter(record__machine=machine_id) if machine_id else Sample.objects.all()
    records = Record.objects.filter(id__in=samples.values("record")).defer("evidence")
    perf = known_perf(list(records))
    rows = {
        record.pk: {**_perf(record), **perf.get(record.pk, {}), **{name: [] for name in SERIES.values()}}
        for record in records
    }
    place = Window(RowNumber(), partition_by=[F("record"), F("kind")], order_by=["-at", "-id"])
    for sample in samples.annotate(place=place).filter(place__lte=points, record__in=rows).order_by("at", "id"):
        rows[sample.record_id][SERIES[Sample.Kind(sample.kind)]].append({"at": sample.at, "value": sample.value})
    return sorted(rows.values(), key=lambda row: -row["bench_rate"])


def known_perf(records: list[Record]) -> dict[int, dict[str, Any]]:
    """The Go manager's `host_perf` row, for each of these records that has a benchmark."""
    best, ram = ranked_offers.benchmarks(records), _ram_mb(records)
    return {each.pk: _perf(each, *best[each.pk]) | {"cpu_ram_mb": ram[each.pk]} for each in records if each.pk in best}


def _ram_mb(records: list[Record]) -> dict[int, int]:
    """The whole machine's, as Vast.ai showed it for the latest rental that was benchmarked, or else as imported."""
    runs = Sample.objects.filter(record__in=records, kind=Sample.Kind.BENCHMARK).order_by("at", "id")
    shown = runs.alias(shown=F("instance__shown")).values_list("record", KT("shown__specs__cpu_ram_mb"))
    latest, imported = {key: int(ram or 0) for key, ram in shown}, kept.ram_mb()
    return {record.pk: latest.get(record.pk) or imported.get(record.config, 0) for record in records}


def _perf(record: Record, best: float = 0, latest: datetime | None = None) -> dict[str, Any]:
    return {**record.config._asdict(), "bench_rate": best, "measured_at": latest, "cpu_ram_mb": 0}
