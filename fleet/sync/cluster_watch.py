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

ALERTS = "cluster"  # the source of this module's alerts
URL_LIMIT = 200
LATELY = timedelta(hours=1)
# Failures that cut a layout off from own sectors. If it never proved one, two are enough, since UpdateProve has only
# three attempts. If it has, three different sectors must fail, since one sector's files may be at fault.
FIRST_FAILURES, FAILING_SECTORS = 2, 3


@dataclass(frozen=True, slots=True)
class Look:
    layers: Mapping[str, layers.Layers]  # by layout
    tasks: tuple[str, ...]  # the policy's tasks that our nodes take
    left_out: Counter[str]  # the work of other kinds that waits
    stuck: Counter[str]  # the sectors of other kinds that have used up their attempts
    failing: list[storage.FailingUrl] | None  # None if the storage table cannot be read


def layer_titles(layout: str) -> list[str]:
    given = (settings.NODE_ENV if layout == DEDICATED else settings.WORKER_ENV).get("CURIO_LAYERS", "")
    return [title.strip() for title in given.split(",") if title.strip()] or [DEFAULT_LAYERS[layout]]


def look(reader: curio.Reader, policy: Policy, now: datetime) -> Look:
    """Read the layers and the storage. Layers that cannot be read keep their last values. Raises CurioError."""
    known, present = (
        Status.get().cluster,
        dict(Instance.objects.ours().present().values_list("curio_address", "layout")),
    )
    reader.database.columns(storage.TABLE)  # If the database is down, fail here after one wait, not one per query.
    found, failing = dict(known.layers), None
    for layout in {policy.layout, *present.values()}:
        with suppress(curio.CurioError):
            found[layout] = layers.read(reader.database, layer_titles(layout))
    with suppress(curio.CurioError):
        failing = storage.failing_urls(reader.database)
    taken = set(replace(known, layers=found).enabled(policy.layout))
    # Add what live nodes really take: an old image may bring its own layers, and a node keeps those it started with.
    live = Worker.objects.filter(address__in=present, last_contact__gt=now - curio.HEARTBEAT_FRESH, cordoned=False)
    taken.update(*filter(None, live.values_list("tasks", flat=True)))
    others = [task for task in policy.tasks if task not in taken]
    tasks = tuple(task for task in policy.tasks if task in taken)
    return Look(found, tasks, reader.backlog(now, others) if others else Counter(), reader.stuck(now, others), failing)


def store(look: Look, reading: curio.Reading, policy: Policy, status: Status) -> None:
    """Update the restraints and alerts.

    Call inside `locked()`, after storing the new attempts. The caller saves `status`.
    """
    before, now = status.cluster, reading.at
    version = versions.newest(filter(versions.release, worker_reports.own_versions()))
    cluster = _with_storage(replace(before, layers=look.layers, version=version), look.failing, now)
    status.cluster = cluster = _with_sectors(cluster, before, now)
    taking = {worker.address: worker.tasks for worker in reading.workers if is_live(worker, now)}
    present = Instance.objects.ours().present().values_list("pk", "curio_address", "layout", "restraint")
    for key, address, layout, was in present:
        restraint = cluster.restraint(layout, taking.get(address or "")) or ""
        if restraint != was:
            # End the hold along with its restraint, or it would look like trouble on the node's host.
            freed = {} if restraint else {"held_since": None, "freed_at": now}
            Instance.objects.filter(pk=key).update(restraint=restraint, **freed)
    stuck = look.stuck + Counter(reading.flow.stuck)
    unwatched = look.failing is None and bool(present)
    found = cluster_concerns.of(cluster, policy, stuck, look.left_out, layer_titles(policy.layout), unwatched)
    alerts.sync(found, ALERTS, now)


def let_sectors_in(now: datetime) -> None:
    """Let our nodes take own sectors again, because the operator says that they now reach the storage."""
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
        if since and not then:  # The operator turned sector tasks on again, and so wants another try.
            cluster = replace(cluster, cut_off=tuple(set(cluster.cut_off) - {layout}), mended_at=now)
        elif then and not since:  # Restart the held nodes, since a node reads its layers only as it starts.
            held = Instance.objects.present().filter(layout=layout, restraint=Restraint.SECTORS)
            held.update(restarts=F("restarts") + 1)
    found = _cut_off(max(now - LATELY, cluster.mended_at or now - LATELY), cluster.cut_off)
    return replace(cluster, cut_off=(*cluster.cut_off, *found))


def _cut_off(since: datetime, known: Collection[str]) -> Iterator[str]:
    """The layouts whose nodes have begun to fail own sectors for want of the storage."""
    failed = Attempt.objects.filter(ok=False, at__gt=since, task__in=SECTOR_TASKS, cause__in=NO_STORAGE)
    rows = list(failed.values_list("instance__layout", "task_id", "at"))
    # A task that the cluster's own nodes also fail is itself at fault, so it does not count.
    cursed = {task_id for layout, task_id, _ in rows if layout is None}
    for layout in {layout for layout, *_ in rows if layout and layout not in known}:
        proved = Attempt.objects.filter(ok=True, task__in=SECTOR_TASKS, instance__layout=layout).aggregate(at=Max("at"))
        last = proved["at"]
        tasks = [id for each, id, at in rows if each == layout and id not in cursed and not (last and at < last)]
        if len(set(tasks)) >= FAILING_SECTORS if last else len(tasks) >= FIRST_FAILURES:
            yield layout
