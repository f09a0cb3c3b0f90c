"""Instances, and an operator's hand on one."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, JsonResponse
from ninja import Field, Path, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from fleet.access.auth import who
from fleet.api.common import Body, Id, Pages, running_cost
from fleet.api.rentals import Acted, ChangeIn, Refusal, changed
from fleet.gate import orders
from fleet.models import Instance
from fleet.readouts import layout as layouts
from fleet.rules.lifecycle import Kind, Phase, Stage
from fleet.rules.state import Link

router = Router(tags=["fleet"])


class InstanceOut(Schema):
    instance_id: int | None = Field(validation_alias="vast_id", description="Null until Vast.ai confirms it.")
    uuid: str
    label: str
    machine_id: int | None
    gpu_name: str
    num_gpus: int
    ours: bool
    pinned: bool
    phase: Phase
    phase_since: datetime
    stage: Stage
    progress: float | None
    dph: float
    dollars: float
    proofs: int
    errors: int = Field(description="Those that were the machine's fault.")
    cost_per_proof: float | None = Field(description="Its all-in cost: all its dollars over its proofs.")
    running_cost: float | None = Field(description="Dollars per unit of work while it is busy.")
    created_at: datetime
    ended_at: datetime | None
    end_reason: str
    layout: str
    node_host: str | None = Field(description="In the dedicated layout, our host that runs its Curio node.")
    link: Link | None = Field(description="In the dedicated layout, the SSH link. `impostor`: its host key changed.")
    held: layouts.Hindered | None = Field(description="What keeps it from working, through no fault of its machine.")

    @staticmethod
    def resolve_running_cost(row: Instance, context: dict[str, Any]) -> float | None:
        return running_cost(row, context)

    @staticmethod
    def resolve_node_host(row: Instance) -> str | None:
        return row.node.host_id if hasattr(row, "node") else None

    @staticmethod
    def resolve_link(row: Instance) -> Link | None:
        return layouts.link(row)

    @staticmethod
    def resolve_held(row: Instance, context: dict[str, Any]) -> layouts.Hindered | None:
        if "held" not in context:  # The fleet is read once for a whole page of them.
            context["held"] = layouts.held_now()
        held: dict[int, layouts.Hindered] = context["held"]
        return held.get(row.pk)


class InstanceDetail(InstanceOut):
    offer_id: int | None
    image: str
    status: str = Field(description="As Vast.ai shows it.")
    message: str
    problem: str
    ssh_command: str
    curio_address: str | None
    curio_version: str
    bench_rate: float | None
    latency_ms: float | None
    live_at: datetime | None
    heartbeat_at: datetime | None
    proved_at: datetime | None
    drain_until: datetime | None
    ends_at: datetime | None


class PinIn(Body):
    pinned: bool


@router.get("/instances", response=list[InstanceOut])
@paginate(Pages)
def instances(
    request: HttpRequest, present: bool = False, phase: Phase | None = None, machine_id: Id | None = None
) -> QuerySet[Instance]:
    """Newest first, with the account's other rentals. `present` leaves out those that have ended."""
    found = Instance.objects.present() if present else Instance.objects.all()
    only: dict[str, Any] = {"phase": phase, "machine": machine_id}
    return (
        found.filter(**{name: value for name, value in only.items() if value})
        .select_related("node__host")
        .defer("cuzk")
    )


@router.get("/instances/{instance_id}", response=InstanceDetail)
def instance(request: HttpRequest, instance_id: Path[Id]) -> Instance:
    if found := Instance.objects.filter(vast_id=instance_id).first():
        return found
    raise HttpError(404, f"We know of no instance {instance_id}.")


@router.put("/instances/{instance_id}/pin", response=InstanceDetail)
def pin(request: HttpRequest, instance_id: Path[Id], body: PinIn) -> Instance:
    orders.pin(row := instance(request, instance_id), body.pinned, who(request).name)
    return row


def _add_change(kind: Kind) -> None:
    @router.post(
        f"/instances/{{instance_id}}/{kind}",
        response={200: Acted, 409: Refusal, 502: Refusal},
        operation_id=f"{kind}_instance",
        url_name=f"{kind}_instance",
        summary=kind.capitalize(),
    )
    def change(request: HttpRequest, instance_id: Path[Id], body: ChangeIn = ChangeIn()) -> Acted | JsonResponse:  # noqa: B008
        """Through the gate, in any mode. It has happened only when `action.outcome` is `done`."""
        instance(request, instance_id)
        return changed(request, kind, instance_id, body)


for _kind in (Kind.STOP, Kind.START, Kind.RESTART, Kind.DESTROY):
    _add_change(_kind)
