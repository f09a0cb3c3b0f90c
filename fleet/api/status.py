"""The fleet and its logs, in the Go manager's shapes."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Annotated, Any

from django.db.models import Count, Q
from django.http import HttpRequest
from ninja.errors import HttpError
from pydantic import BaseModel, Field

import vast
from fleet import clock, snapshot
from fleet.api.common import go_router, instance_with
from fleet.api.machines import bad_hosts
from fleet.legacy import kept
from fleet.legacy.rows import Rental
from fleet.models import Instance, LogLine, Status
from fleet.operator import logs
from fleet.readouts import costs
from fleet.rules.lifecycle import Phase, Stage
from fleet.sync import worker_reports

LISTED_AFTER_END = timedelta(days=7)
KILLED = "killed"
AS_STORED = (
    *("uuid", "runner_id", "min_rate", "registered_at", "param_done_at", "bench_done_at", "bench_rate"),
    *("vast_id", "machine_id", "phase", "ours", "pinned", "curio_address", "proofs", "errors"),
)
ON_THE_DASHBOARD = ("gpu_name", "num_gpus", "dollars", "cost_per_proof", "progress", "latency_ms", "problem")
# Every row of the dashboard has these fields. An unknown one takes the value given here.
UNKNOWN = {
    **vast.Specs()._asdict(),
    **dict.fromkeys(("vast_id", "host_id", "machine_id", "runner_id"), 0),
    **dict.fromkeys(("registered_at", "geolocation", "ssh_cmd"), ""),
}
GAUGES = ("gpu_util", "gpu_temp", "cpu_util", "mem_usage_gb")
COUNTED = {
    "running": (Stage.RUNNING,),
    "benching": (Stage.PARAMS_DONE, Stage.BENCH_DONE),
    "fetching": (Stage.REGISTERED,),
    "loading": (Stage.LOADING,),
    KILLED: (KILLED,),
}

go = go_router("fleet")


class LineOut(BaseModel):
    src: str
    text: str
    ts: int


@go.get("/status", response=list[dict[str, Any]])
def status(request: HttpRequest) -> list[dict[str, Any]]:
    """Our instances past `loading` and the imported ones, newest first, until a week after their end. No nulls."""
    instances = _listed(clock.now())
    imported = kept.rentals(instances)
    rows = (_row(each, imported.get(each.vast_id)) for each in instances if each.ours or each.vast_id in imported)
    return [row for row in rows if row["state"] != Stage.LOADING]


@go.get("/api/dashboard", response=dict[str, Any])
def dashboard(request: HttpRequest) -> dict[str, Any]:
    """`instances` has the account's other rentals too, with `ours` false. `summary` counts only ours."""
    now, listed_at = clock.now(), Status.get().listed_at
    state, instances = snapshot.load(now), _listed(now)
    imported, logged = kept.rentals(instances), LogLine.objects.filter(instance__in=instances).order_by()
    lines = dict(logged.values_list("instance").annotate(Count("id")))
    states = Counter(_state(instance) for instance in instances if instance.ours)
    working = [view for view in state.instances if view.phase == Phase.WORKING]
    rate = sum(state.rate(view.config) for view in working)
    return {
        "instances": [
            _details(each, imported.get(each.vast_id), lines.get(each.pk, 0))
            | {"running_cost": costs.running(each, state)}
            for each in instances
        ],
        "bad_hosts": bad_hosts(request),
        "updated_at": now,
        "vast_cache_age_s": listed_at and round((now - listed_at).total_seconds()),
        "summary": {
            "total": states.total(),
            **{name: sum(states[each] for each in members) for name, members in COUNTED.items()},
            "total_dph": sum(view.billing for view in state.instances),
            "total_proofs_hour": rate,
            "avg_price_per_proof": sum(view.dph for view in working) / rate if rate else 0,
            "total_gpus": sum(view.config.num_gpus for view in state.instances if view.phase != Phase.STOPPED),
        },
    }


@go.get("/api/instance-logs/{uuid}", response=list[LineOut])
def instance_logs(
    request: HttpRequest, uuid: str, tail: Annotated[int, Field(ge=0)] = 1000, source: str = ""
) -> list[LineOut]:
    return _lines(logs.tail(instance_with(uuid), tail, source))


@go.get("/api/manager-logs", response=list[LineOut])
def manager_logs(request: HttpRequest, tail: Annotated[int, Field(ge=0)] = 500) -> list[LineOut]:
    return _lines(logs.tail(None, tail))


@go.get("/api/cuzk-status/{uuid}", response=dict[str, Any])
def cuzk_status(request: HttpRequest, uuid: str) -> dict[str, Any]:
    """cuzk's own status as of the last heartbeat, whose time is `reported_at`."""
    instance = instance_with(uuid)
    if not instance.report_at:
        raise HttpError(404, "This instance has sent no heartbeat.")
    if instance.cuzk is None:
        raise HttpError(502, "Its last heartbeat had no status from cuzk.")
    return {**instance.cuzk, "reported_at": instance.report_at}


def _listed(now: datetime) -> list[Instance]:
    managed = Q(ours=True) | Q(runner_id__isnull=False) | Q(registered_at__isnull=False)  # by us or the Go manager
    recent = Q(ended_at=None) | (managed & Q(ended_at__gt=now - LISTED_AFTER_END))
    return list(Instance.objects.filter(recent).select_related("machine").defer("cuzk").order_by("-created_at", "-id"))


def _state(instance: Instance) -> str:
    if worker_reports.is_killed(instance) or instance.ended_at:
        return KILLED
    if instance.phase in (Phase.STOPPING, Phase.STOPPED):
        return Phase.STOPPED
    return Stage.RUNNING if instance.phase in (Phase.WORKING, Phase.DRAINING) else instance.stage


def _row(instance: Instance, imported: Rental | None) -> dict[str, Any]:
    row = {name: getattr(instance, name) for name in AS_STORED}
    row |= {"label": f"C.{instance.vast_id}" if instance.vast_id else instance.label, "state": _state(instance)}
    if imported and imported.killed:
        row |= {"state": KILLED, "killed_at": imported.killed_at, "kill_reason": imported.kill_reason}
    elif row["state"] == KILLED and instance.end_reason:
        row |= {"killed_at": instance.ended_at or instance.phase_since, "kill_reason": instance.end_reason}
    elif instance.bench_passed is False:
        reason = f"bench_rate {instance.bench_rate:.1f} below min_rate {instance.min_rate:.1f}"
        row |= {"killed_at": instance.bench_done_at, "kill_reason": reason}
    return {name: value for name, value in row.items() if value is not None}


def _details(instance: Instance, imported: Rental | None, log_lines: int) -> dict[str, Any]:
    shown = {**instance.shown.specs, "ssh_cmd": instance.shown.ssh_command}
    known = [
        *([*imported.specs.items(), ("host_id", imported.host_id)] if imported else ()),
        ("geolocation", instance.machine and instance.machine.location),
        *shown.items(),
    ]
    return {
        **UNKNOWN,
        **{name: value for name, value in known if value and not (instance.ended_at and name in GAUGES)},
        **_row(instance, imported),
        **{name: getattr(instance, name) for name in ON_THE_DASHBOARD},
        "dph_total": instance.dph,
        "start_date": instance.created_at.timestamp(),
        "status_msg": instance.shown.message,
        "actual_status": instance.shown.status,
        "price_per_proof": instance.dph / instance.bench_rate if instance.bench_rate else None,
        "has_logs": bool(log_lines),
        "log_lines": log_lines,
    }


def _lines(lines: list[LogLine]) -> list[LineOut]:
    return [LineOut(src=line.source, text=line.text, ts=round(line.at.timestamp() * 1000)) for line in lines]
