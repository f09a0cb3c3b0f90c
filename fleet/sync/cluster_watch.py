"""Reads the cluster's layers and storage, and restrains our nodes while they could harm it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, Max

import curio
from curio import layers, storage
from curio.faults import NO_STORAGE
from fleet.models import Attempt, Instance, Status, Worker, locked
from fleet.operator import alerts, logs
from fleet.rules import cluster_concerns, versions
from fleet.rules.cluster import DEFAULT_LAYERS, SECTOR_TASKS, STORAGE_FAILING_FOR, Cluster, Restraint
from fleet.rules.demand import is_live
from fleet.rules.policy import DEDICATED, Policy
from fleet.sync import worker_reports

ALERTS = "cluster"  # their source
URL_LIMIT = 200
LATELY = timedelta(hours=1)
# UpdateProve has three attempts. Where own sectors have been proved, one sector's files may be at fault.
FIRST_FAILURES, FAILING_SECTORS = 2, 3


@dataclass(frozen=True, slots=True)
class Look:
    layers: Mapping[str, layers.Layers]  # by layout
    tasks: tuple[str, ...]  # those of the policy's that our nodes take
    left_out: Counter[str]  # the work of other kinds that waits
    stuck: Counter[str]  # the sectors of other kinds that have used up their attempts
    failing: list[storage.FailingUrl] | None  # None if that cannot be read


def layer_titles(layout: str) -> list[str]:
    given = (settings.NODE_ENV if layout == DEDICATED else settings.WORKER_ENV).get("CURIO_LAYERS", "")
    return [title.strip() for title in given.split(",") if title.strip()] or [DEFAULT_LAYERS[layout]]


def look(reader: curio.Reader, policy: Policy, now: datetime) -> Look:
    """Layers that cannot be read stand as they were. Raises CurioError."""
    known, present = (
        Status.get().cluster,
        dict(Instance.objects.ours().present().values_list("curio_address", "layout")),
    )
    reader.database.columns(storage.TABLE)  # So that a database that is down is waited for once.
    found, failing = dict(known.layers), None
    for layout in {policy.layout, *present.values()}:
        with suppress(curio.CurioError):
            found[layout] = layers.read(reader.database, layer_titles(layout))
    with suppress(curio.CurioError):
        failing = storage.failing_urls(reader.database)
    taken = set(replace(known, layers=found).enabled(policy.layout))
    # An old image may bring layers of its own, and a node keeps those of its start.
    live = Worker.objects.filter(address__in=present, last_contact__gt=now - curio.HEARTBEAT_FRESH, cordoned=False)
    taken.update(*filter(None, live.values_list("tasks", flat=True)))
    others = [task for task in policy.tasks if task not in taken]
    tasks = tuple(task for task in policy.tasks if task in taken)
    return Look(found, tasks, reader.backlog(now, others) if others else Counter(), reader.stuck(now, others), failing)


def store(look: Look, reading: curio.Reading, policy: Policy, status: Status) -> None:
    """Call inside `locked()`, once the new attempts are stored. The caller saves `status`."""
    before, now = status.cluster, reading.at
    version = versions.newest(filter(versions.release, worker_reports.own_versions()))
    cluster = _with_storage(replace(before, layers=look.layers, version=version), look.failing, now)
    status.cluster = cluster = _with_sectors(cluster, before, now)
    taking = {worker.address: worker.tasks for worker in reading.workers if is_live(worker, now)}
    present = Instance.objects.ours().present().values_list("pk", "curio_address", "layout", "restraint")
    for key, address, layout, was in present:
        restraint = cluster.restraint(layout, taking.get(address or "")) or ""
        if restraint != was:
            # The hold ends with its cause, or it would pass for trouble on the node's host.
            freed = {} if restraint else {"held_since": None, "freed_at": now}
            Instance.objects.filter(pk=key).update(restraint=restraint, **freed)
    stuck = look.stuck + Counter(reading.flow.stuck)
    unwatched = look.failing is None and bool(present)
    found = cluster_concerns.of(cluster, policy, stuck, look.left_out, layer_titles(policy.layout), unwatched)
    alerts.sync(found, ALERTS, now)


def let_sectors_in(now: datetime) -> None:
    """The operator says that our nodes now reach the storage."""
    with locked() as status:
        status.cluster = replace(status.cluster, cut_off=(), mended_at=now)
        status.save()


def _with_storage(cluster: Cluster, failing: list[storage.FailingUrl] | None, now: datetime) -> Cluster:
    """A URL stays dead until it is seen alive, since after any pause one more failed run deletes it."""
    if failing is None:
        return cluster
    tried_by = {address for url in failing for address in url.tried_by}
    ours = set(Instance.objects.ours().filter(curio_address__in=tried_by).values_list("curio_address", flat=True))
    dead = {
        name: url.since
        for url in reversed(failing)
        if (name := logs.clean(url.url, URL_LIMIT)) in cluster.dead_urls
        or (now - url.since >= STORAGE_FAILING_FOR and url.tried_by & ours)
    }
    return replace(cluster, dead_urls=tuple(sorted(dead)), dead_since=min(dead.values(), default=None))


def _with_sectors(cluster: Cluster, before: Cluster, now: datetime) -> Cluster:
    for layout in cluster.cut_off:
        then, since = (bool(SECTOR_TASKS & set(each.enabled(layout))) for each in (before, cluster))
        if since and not then:  # Whoever turns them on again means to try again.
            cluster = replace(cluster, cut_off=tuple(set(cluster.cut_off) - {layout}), mended_at=now)
        elif then and not since:  # A node reads its layers only as it starts.
            held = Instance.objects.present().filter(layout=layout, restraint=Restraint.SECTORS)
            held.update(restarts=F("restarts") + 1)
    found = _cut_off(max(now - LATELY, cluster.mended_at or now - LATELY), cluster.cut_off)
    return replace(cluster, cut_off=(*cluster.cut_off, *found))


def _cut_off(since: datetime, known: Collection[str]) -> Iterator[str]:
    """The layouts whose nodes have begun to fail own sectors for want of the storage."""
    failed = Attempt.objects.filter(ok=False, at__gt=since, task__in=SECTOR_TASKS, cause__in=NO_STORAGE)
    rows = list(failed.values_list("instance__layout", "task_id", "at"))
    # One that the cluster's own nodes fail too is at fault itself.
    cursed = {task_id for layout, task_id, _ in rows if layout is None}
    for layout in {layout for layout, *_ in rows if layout and layout not in known}:
        proved = Attempt.objects.filter(ok=True, task__in=SECTOR_TASKS, instance__layout=layout).aggregate(at=Max("at"))
        last = proved["at"]
        tasks = [id for each, id, at in rows if each == layout and id not in cursed and not (last and at < last)]
        if len(set(tasks)) >= FAILING_SECTORS if last else len(tasks) >= FIRST_FAILURES:
            yield layout
