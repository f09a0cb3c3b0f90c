"""Reads our tables into the state that the rules judge. It makes no outside call."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile

from django.db import connection, transaction
from django.db.models import Count, Q
from pydantic import TypeAdapter

import vast
from curio.types import HEARTBEAT_FRESH, MARKET_TASK, PROTECTED_TASKS, Blame
from fleet.machines import stances
from fleet.machines.stored_records import Beliefs
from fleet.models import (
    Action,
    Attempt,
    Diagnosis,
    Halt,
    Instance,
    Machine,
    Node,
    NodeHost,
    Outcome,
    PolicyVersion,
    Status,
    Worker,
    current_policy,
)
from fleet.money import ledger
from fleet.operator import overrides
from fleet.rules import timetable
from fleet.rules.cluster import Restraint
from fleet.rules.demand import Demand, DemandState
from fleet.rules.diagnosis import VALID_FOR
from fleet.rules.faults import RECENT
from fleet.rules.gate import Actor
from fleet.rules.hardware import UNKNOWN_GPU_RATE
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.limits import DEPARTURE_WINDOW, LAUNCH_MEMORY, Launch, failed_in_a_row
from fleet.rules.plan.outlook import as_yesterday
from fleet.rules.policy import COLOCATED, DEDICATED, Build, Policy, PolicyError
from fleet.rules.state import (
    BORNE_OUT_AFTER,
    SECOND_THOUGHTS,
    Coming,
    Diagnosed,
    FleetState,
    HaltState,
    HostState,
    InstanceState,
    Rental,
    Stance,
    Verdict,
)
from fleet.rules.steps import ADDS
from fleet.stages import describe
from fleet.sync import trends

logger = logging.getLogger(__name__)

MOST_REPLACED = 4
STALE = timedelta(minutes=5)
STARTS_KEPT = timedelta(days=14)
UNPLANNED = Q(actor=Actor.MODEL, cause=Cause.ASKED)
INTAKE_TASK = "bg:PShareRequest"
TAKEN = (Outcome.DONE, Outcome.UNCONFIRMED, Outcome.DRAINING)

_DEMAND = TypeAdapter(Demand)


def load(now: datetime, policy: Policy | None = None) -> FleetState:
    status, policy = Status.get(), policy or current_policy()
    rows = list(Instance.objects.ours().present().order_by("id"))
    workers = {worker.address: worker for worker in Worker.objects.exclude(curio_id=None)}
    demand = _demand(status, policy, now)
    # Judge heartbeats as of the reading, or every worker would seem to fall silent between passes.
    age = now - status.read_at if status.read_at and demand.state != DemandState.UNKNOWN else timedelta()
    instances = tuple(_instance(row, workers.pop(row.curio_address or "", None), age, now) for row in rows)
    unread: list[str] = []
    cluster, hosts = status.cluster, dict[str, HostState]()
    for view in instances:
        view.download_gb = cluster.download_gb(view.layout)
    if DEDICATED in (policy.layout, *(view.layout for view in instances)):
        with _optional(unread):
            hosts = _add_nodes(instances, now)
    outlook: tuple[float, ...] = ()
    with _optional(unread):
        _add_recent_work(instances, now)
    with _optional([]):
        _add_diagnoses(instances, now)
    if unread:  # Treat demand as unknown, or every worker would seem to have done nothing.
        demand = Demand(reason="Our record of the work done cannot be read.")
    if policy.sizing == "follow" and demand.state != DemandState.UNKNOWN:
        with _optional([]):
            outlook = as_yesterday([demand.rate_1h, *trends.hourly_arrivals(now)])
    coming: tuple[Coming, ...] = ()
    with _optional([]):
        coming = timetable.coming(overrides.timetable(policy), now)
    halt, lately = Halt.objects.first(), now - SECOND_THOUGHTS

    machines = Machine.objects.filter(~Q(stance=Stance.NEUTRAL) | Q(avoid_until__gt=now) | Q(rejected_until__gt=now))
    rented = {row.machine_id for row in rows}
    spent, downloads = ledger.last_day(now)
    unbooked = sum(
        min(view.billing, row.dph) * (min(now - (row.billed_to or row.created_at), 24 * ledger.HOUR) / ledger.HOUR)
        for row, view in zip(rows, instances, strict=True)
        if not view.life.misses  # A rental that Vast.ai's listings lack has nothing to bill for.
    )
    taken = Action.objects.filter(outcome__in=TAKEN)
    failed_launches, launch_tried_at = _failed_launches(now)
    probes = taken.filter(cause=Cause.PROBE, created_at__gte=status.outage_since) if status.outage_since else ()
    sales, starts = status.sales, {"all": 0, "missed": 0}
    if not policy.fil_usd:  # `fil_usd` may have been unset since the price was last read.
        sales = replace(sales, price=None)
    elif sales.price:
        tried = Action.objects.filter(kind=Kind.START, created_at__gt=now - STARTS_KEPT)
        missed = Q(outcome=Outcome.FAILED)
        starts = tried.aggregate(
            all=Count("id", filter=missed | Q(outcome=Outcome.DONE)), missed=Count("id", filter=missed)
        )
    others = _others(workers, policy, now - age)
    proven, canary_failure = _rollout(policy, instances, now)
    return FleetState(
        now=now,
        policy=policy,
        demand=demand,
        read_at=now - age,
        instances=instances,
        unread="".join(unread),
        credit=status.fresh_credit(now),
        watching_since=status.watching_since,
        hosts=hosts,
        cluster=cluster,
        proven=proven,
        image_lacks=_image_lacks(policy, now) if failed_launches or any(view.lacks for view in instances) else (),
        canary_failure=canary_failure,
        records=Beliefs([view.config for view in instances]),
        stances={machine.id: stances.binding(machine, machine.id in rented, now) for machine in machines},
        avoided={machine.id: machine.avoid_until for machine in machines if machine.avoid_until},
        rejected={m.id: m.rejected_until for m in machines if m.rejected_until and m.rejected_until > now},
        halt=HaltState(halt.author, halt.at_once, halt.destroy) if halt and not halt.end(now) else None,
        resumed_at=halt.end(now) if halt else None,
        coming=coming,
        replaced_policies=_replaced_policies(now) if instances else (),
        newly_blocked={m.id for m in machines if m.stance == Stance.BLOCKED and (m.stance_set_at or lately) > lately},
        was_busy=(status.busy_at or lately) > lately,
        outlook=outlook,
        other_rate=sum(worker.belief.rate(UNKNOWN_GPU_RATE, now - age) for worker in others) / demand.units,
        other_sellers=any(worker.tasks is None or MARKET_TASK in worker.tasks for worker in others),
        awaiting=_awaiting(now),
        unplanned_awaiting=Action.waiting(now).filter(UNPLANNED, kind__in=ADDS).count(),
        listing_error=status.listing_error or ("" if _fresh(status.listed_at, now) else "it has not been read lately"),
        listed_since=status.listed_since,
        other_account=bool(status.other_account_id),
        spent_24h=spent + max(0, unbooked),
        downloads_24h=downloads,
        # Count actions of any outcome, since a stop that a destroy has overtaken still sent a worker away.
        departures=Action.objects.filter(departed_at__range=(now - DEPARTURE_WINDOW, now)).count(),
        failed_launches=failed_launches,
        launch_tried_at=launch_tried_at,
        blind_since=status.blind_since,
        outage_since=status.outage_since,
        overfull_since=status.overfull_since,
        probed=any(action.kind == Kind.DESTROY for action in probes),
        probe_at=max((action.created_at for action in probes if action.kind in ADDS), default=None),
        market_seen_at=status.market_seen_at,
        sales=sales,
        starts=starts["all"],
        starts_missed=starts["missed"],
    )


@contextmanager
def _optional(errors: list[str]) -> Iterator[None]:
    """Catches any error and adds it to `errors`, since limits and halts must not depend on tables they do not need."""
    # On PostgreSQL an error would spoil the rest of the caller's transaction.
    guarded = connection.vendor == "postgresql" and connection.in_atomic_block
    try:
        with transaction.atomic() if guarded else nullcontext():
            yield
    except Exception as error:
        logger.warning("A table cannot be read: %s", describe(error))
        errors.append(describe(error))


def _replaced_policies(now: datetime) -> tuple[tuple[datetime, Policy], ...]:
    """The policy that stood 15 minutes ago and the latest few replaced since, each with when it was replaced."""
    times = list(
        PolicyVersion.objects.filter(created_at__range=(now - SECOND_THOUGHTS, now)).values_list("id", "created_at")
    )
    found = []
    for key, at in dict([*times[:MOST_REPLACED], *times[-1:]]).items():
        with suppress(PolicyError):
            found.append(
                (at, Policy.of(PolicyVersion.objects.filter(id__lt=key).values_list("values", flat=True).first() or {}))
            )
    return tuple(found)


def _fresh(moment: datetime | None, now: datetime) -> bool:
    return moment is not None and abs(now - moment) <= STALE


def _demand(status: Status, policy: Policy, now: datetime) -> Demand:
    if status.read_at and not status.blind_since and not _fresh(status.read_at, now):
        return Demand(reason=f"Curio has not been read since {status.read_at.astimezone(policy.zone):%d %b %H:%M %Z}.")
    return _DEMAND.validate_python(status.demand)


def _instance(row: Instance, worker: Worker | None, age: timedelta, now: datetime) -> InstanceState:
    view = InstanceState(
        key=row.pk,
        id=row.vast_id,
        config=row.config,
        life=row.life,
        dph=(row.shown.claims >= BORNE_OUT_AFTER and row.shown.claimed_dph) or row.dph,
        agreed_dph=row.dph,
        claimed_dph=row.shown.claimed_dph,
        created_at=row.created_at,
        disk_dph=row.disk_dph,
        download_per_gb=row.download_per_gb,
        pinned=row.pinned,
        image=row.image if row.offer_id else "",
        layout=row.layout,
        mapped=bool(row.curio_address),
        status=row.shown.status,
        intended=row.shown.intended,
        status_since=row.status_since,
        message=row.shown.message,
        message_since=row.message_since,
        mismatch=row.shown.mismatch,
        ends_at=row.ends_at,
        heartbeat_at=row.heartbeat_at and row.heartbeat_at + age,
        proved_at=row.proved_at,
        reports=row.reports,
        stage_since=row.stage_since,
        report_at=row.report_at,
        progress=row.report.progress,
        progress_at=row.progress_at,
        bench_rate=row.bench_rate,
        min_rate=row.min_rate,
        bench_passed=row.bench_passed,
        latency_ms=row.latency_ms,
        refusal=row.report.refusal,
        curio_running=row.report.curio_running,
        curio_version=row.report.curio_version or (worker.version if worker and row.offer_id else ""),
        lacks=tuple(row.report.lacks),
        restraint=Restraint(row.restraint) if row.restraint else None,
        held_since=row.held_since,
        freed_at=row.freed_at,
        cordoned_at=row.cordoned_at,
        finishing=row.finishing,
        cordoned=bool(worker and worker.cordoned),
    )
    # Curio still shows a dead worker as owning its tasks, so only a live worker's tasks count.
    if worker and now - age - worker.last_contact <= HEARTBEAT_FRESH:
        view.protected = any(task in worker.owned for task in PROTECTED_TASKS)
        view.owned = sum(count for task, count in worker.owned.items() if not task.startswith("bg:"))
        view.intake = INTAKE_TASK in worker.owned
    return view


def _add_nodes(instances: tuple[InstanceState, ...], now: datetime) -> dict[str, HostState]:
    views = {view.key: view for view in instances}
    hosts = {host.name: host.view(now) for host in NodeHost.objects.all()}
    for node in Node.objects.filter(instance__in=views):
        views[node.pk].node, views[node.pk].curio_running = node.view, node.running and hosts[node.host_id].alive
    return hosts


def _add_recent_work(instances: tuple[InstanceState, ...], now: datetime) -> None:
    views = {view.key: view for view in instances}
    recent = Attempt.objects.filter(at__gt=now - RECENT, instance__in=views)
    for key, proofs in recent.filter(ok=True).values_list("instance").annotate(Count("id")):
        views[key].recent_proofs = proofs
    tasks: dict[tuple[int, str], set[int]] = defaultdict(set)
    for attempt in recent.filter(ok=False).exclude(blame="").order_by("at", "id"):
        view = views[attempt.instance_id or 0]
        if view.life.remedied_at and attempt.at <= view.life.remedied_at:
            continue
        if attempt.blame in (Blame.INPUT, Blame.CLUSTER):
            view.recent_outside_errors += 1
            continue
        # Count tasks, not attempts: one bad task that fails twenty times does not mean that the worker is failing.
        tasks[view.key, "errors"].add(attempt.task_id)
        if attempt.fault:
            tasks[view.key, "faults"].add(attempt.task_id)
        view.recent_errors, view.recent_faults = len(tasks[view.key, "errors"]), len(tasks[view.key, "faults"])
        view.last_error = attempt.cause or "an error that we do not know"


def _add_diagnoses(instances: tuple[InstanceState, ...], now: datetime) -> None:
    fresh = Diagnosis.objects.filter(created_at__range=(now - VALID_FOR, now)).order_by("id")
    rows = fresh.values_list("instance", "verdict", "borne_out", "created_at")
    latest = {key: Diagnosed(Verdict(verdict), borne_out, at) for key, verdict, borne_out, at in rows}
    for view in instances:
        view.diagnosis = latest.get(view.key)


def _others(workers: dict[str, Worker], policy: Policy, read_at: datetime) -> list[Worker]:
    """The live workers that are not ours but take our kinds of task, and so count as capacity."""
    once_ours = set(Instance.objects.filter(curio_address__in=workers).values_list("curio_address", flat=True))
    return [
        worker
        for worker in workers.values()
        if worker.address not in once_ours
        and not worker.cordoned
        and read_at - worker.last_contact <= HEARTBEAT_FRESH
        and (worker.belief.proofs if worker.tasks is None else set(worker.tasks) & set(policy.tasks))
    ]


def _awaiting(now: datetime) -> tuple[Rental, ...]:
    waiting = Action.waiting(now).filter(kind__in=ADDS).exclude(UNPLANNED)
    return tuple(
        Rental(row.config, row.dph, row.download_per_gb)
        if (row := action.instance)
        else Rental.of(vast.parse_offer(action.offer))
        for action in waiting.select_related("instance")
    )


def _failed_launches(now: datetime) -> tuple[int, datetime | None]:
    recent = Instance.objects.filter(offer_id__isnull=False, created_at__gt=now - LAUNCH_MEMORY).order_by("id")
    rows = recent.values_list("created_at", "shown_at", "registered_at", "live_at", "launch_failed_at")
    count, latest = failed_in_a_row([Launch(*row) for row in rows])
    return count, latest and min(latest, now)


def _rollout(policy: Policy, instances: tuple[InstanceState, ...], now: datetime) -> tuple[Build, str]:
    """The build that has proved, and why the canary of a newer one failed."""
    build = policy.build
    if all(not instance.image or instance.build == build for instance in instances):
        return build, ""
    launched = Instance.objects.exclude(offer_id=None)
    proven = launched.filter(proofs__gt=0)
    if proven.filter(**build._asdict()).exists():
        return build, ""
    # A failed build gets another chance if it is set again after another, so only failures since then count.
    versions = PolicyVersion.objects.values_list("values", "created_at")
    since = takewhile(lambda row: (row[0].get("image"), row[0].get("layout", COLOCATED)) == build, versions)
    set_at = min((at for _, at in since), default=now)
    failed = launched.filter(**build._asdict(), doubts_image=True, launch_failed_at__gte=set_at).first()
    last = proven.values_list(*Build._fields).first()
    return Build(*last or ()), f"{failed}: {failed.end_reason}" if failed else ""


def _image_lacks(policy: Policy, now: datetime) -> tuple[str, ...]:
    heard = Instance.objects.filter(**policy.build._asdict(), report_at__gt=now - LAUNCH_MEMORY).first()
    return tuple(heard.report.lacks) if heard else ()
