"""What a worker's reports do to its instance. A repeated or late report never moves it backwards, or revives it.

The routes decide who is speaking; these functions take the instance's primary key.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from django.db import transaction

from fleet.models import Instance, Node, Record, Sample, Status, Worker, current_policy, locked
from fleet.models.fields import storable
from fleet.models.instances import ROUND_TRIPS
from fleet.rules import versions
from fleet.rules.cluster import PARAMS_GB, Restraint
from fleet.rules.lifecycle import ENDED, Phase, Reported, Stage
from fleet.rules.policy import DEDICATED, Policy
from fleet.rules.record import MOST_RATE_PER_GPU

LEAST_SAMPLE_GAP = timedelta(minutes=1)
PROGRAMS = ("python3", "cuzk", "cuzk-bench", "curio")


class BadReport(ValueError):
    """The worker's report cannot be accepted. The message says why."""


@dataclass(frozen=True, slots=True)
class Heartbeat:
    progress: float | None = None
    round_trip_ms: float | None = None  # only when newly measured
    cuzk: dict[str, Any] | None = None
    curio_version: str = ""
    curio_running: bool | None = None
    problem: str = ""
    lacks: Sequence[str] = ()
    params: Sequence[str] | None = None


@dataclass(frozen=True, slots=True)
class Orders:
    curio: Literal["run", "hold", "drain"]  # hold: do not start it; drain: stop it once its proofs are done
    restarts: int  # restart cuzk and Curio whenever this grows
    reason: str = ""
    params: Sequence[str] | None = None  # the sets of proof parameters that a dedicated rental should hold


def is_killed(instance: Instance) -> bool:
    return instance.phase in (Phase.GONE, Phase.DESTROYING) or instance.bench_passed is False


def register(key: int, now: datetime) -> Instance:
    with _reporting(key) as (instance, status):
        if instance.runner_id is None:
            status.last_runner_id = instance.runner_id = status.last_runner_id + 1
            status.save(update_fields=["last_runner_id"])
        _reach(instance, Stage.REGISTERED, now)
    return instance


def params_done(key: int, now: datetime) -> None:
    with _reporting(key) as (instance, _):
        _reach(instance, Stage.PARAMS_DONE, now)


def bench_done(key: int, rate: float, now: datetime) -> bool:
    """Store the benchmark, and return whether it passed. Raises BadReport.

    The first result stands, so a worker cannot try again until it is lucky.
    """
    with _reporting(key) as (instance, _):
        most = MOST_RATE_PER_GPU * instance.num_gpus
        if not 0 <= rate <= most:
            raise BadReport(f"A rate is from 0 to {most:g} proofs per hour for this instance, not {rate:g}.")
        if instance.bench_rate is None and not is_killed(instance):
            instance.bench_rate = rate
            instance.min_rate = max(instance.asked_rate, current_policy().pass_mark(instance.dph))
            # An instance that is already proving is judged by its output instead.
            instance.bench_passed = bool(rate and rate >= instance.min_rate) or instance.proofs > 0
            instance.bench_done_at = now
            _reach(instance, Stage.BENCH_DONE, now)
            if rate:
                note_benchmark(Record.of(instance.config), rate, now, instance)
    return bool(instance.bench_passed) and not is_killed(instance)


def running(key: int, now: datetime) -> bool:
    """Note that the worker runs. Returns False if the instance has been given up."""
    with _reporting(key) as (instance, _):
        _reach(instance, Stage.RUNNING, now)
    return not is_killed(instance)


def heartbeat(key: int, beat: Heartbeat, now: datetime) -> Orders:
    # Lock only this instance's row. If heartbeats waited for the fleet's lock, they would take up every web thread.
    with transaction.atomic():
        instance = Instance.objects.select_for_update(no_key=True).get(pk=key)
        if instance.phase not in ENDED:
            _hear(instance, _of_our_node(instance, beat) if instance.layout == DEDICATED else beat, now)
            instance.save()
    if instance.layout == DEDICATED:
        return Orders(
            "hold", instance.restarts, "Its node runs in the cluster.", Status.get().cluster.params(DEDICATED)
        )
    if instance.restraint:
        order: Literal["hold", "drain"] = "hold" if instance.cordoned_at else "drain"
        return Orders(order, instance.restarts, f"It must take no task: {Restraint(instance.restraint).text}.")
    if instance.takes_no_task and not instance.cordoned_at:
        return Orders("drain", instance.restarts, "This instance is being released.")
    if is_killed(instance):
        return Orders("hold", instance.restarts, "This instance has been given up.")
    refusal = instance.report.refusal
    return Orders("hold" if refusal else "run", instance.restarts, refusal and f"It {refusal}.")


def note_benchmark(record: Record, rate: float, at: datetime, instance: Instance | None = None) -> None:
    Sample.objects.create(record=record, instance=instance, kind=Sample.Kind.BENCHMARK, value=rate, at=at)
    record.belief = record.belief.benchmarked(rate, record.config, current_policy().nominal_rates)
    record.save(update_fields=["evidence"])


def newest_allowed(policy: Policy) -> str:
    """The newest Curio that a worker may start; empty for any."""
    return "" if policy.allow_newer_curio else versions.newest(own_versions())


def own_versions() -> list[str]:
    """The Curio versions of the cluster's own nodes. Nodes before v1.28.1 publish none."""
    rented = Instance.objects.exclude(offer_id=None).exclude(curio_address=None).values("curio_address")
    own = Worker.objects.exclude(address__in=rented).filter(tasks__isnull=False)
    return list(own.values_list("version", flat=True))


@contextmanager
def _reporting(key: int) -> Iterator[tuple[Instance, Status]]:
    with locked() as status:
        instance = Instance.objects.get(pk=key)
        yield instance, status
        instance.save()


def _reach(instance: Instance, stage: Stage, now: datetime) -> None:
    before = instance.stage
    if instance.bench_passed is not False:
        instance.advance(Reported(stage), now)
    if instance.stage == before:
        return
    instance.registered_at = instance.registered_at or now
    if stage != Stage.REGISTERED:
        instance.param_done_at = instance.param_done_at or now


def _of_our_node(instance: Instance, beat: Heartbeat) -> Heartbeat:
    """Replaces what the heartbeat says of Curio with what we know, since a dedicated node runs on our host."""
    running = Node.objects.filter(instance=instance, running=True).exists()
    return replace(beat, curio_running=running, curio_version="", round_trip_ms=None)


def _hear(instance: Instance, beat: Heartbeat, now: datetime) -> None:
    if _completed(beat.cuzk) > _completed(instance.cuzk) and beat.curio_running:
        instance.proved_at = now  # This shows that it proves even when Curio cannot be read.
    report = replace(instance.report, curio_running=beat.curio_running, problem=storable(beat.problem, 500))
    # A finished benchmark shows that the image has what it needs, so later claims of missing programs are ignored.
    lacks = [name for name in PROGRAMS if name in beat.lacks and instance.bench_rate is None]
    report = replace(report, lacks=lacks, params=beat.params and [name for name in PARAMS_GB if name in beat.params])
    if beat.cuzk:
        snaps, before = _snaps(beat.cuzk), report.snaps_this_run  # A restart of cuzk resets its count.
        report = replace(report, snaps=report.snaps + snaps - before * (snaps >= before), snaps_this_run=snaps)
    if beat.progress is not None and (report.progress is None or beat.progress > report.progress):
        report, instance.progress_at = replace(report, progress=beat.progress), now
    if beat.round_trip_ms is not None and _note_round_trip(instance, beat.round_trip_ms, now):
        report = replace(report, round_trips=[*report.round_trips, beat.round_trip_ms][-ROUND_TRIPS:])
    if version := storable(beat.curio_version, 100):
        # Once Curio runs, its migrations have been applied, so there is nothing left to refuse.
        allowed = "" if beat.curio_running else newest_allowed(current_policy())
        report = replace(report, curio_version=version, refusal=versions.refusal(version, allowed))
    instance.report, instance.report_at, instance.cuzk = report, now, beat.cuzk


def _note_round_trip(instance: Instance, ms: float, now: datetime) -> bool:
    series = Sample.objects.filter(record=instance.record, kind=Sample.Kind.ROUND_TRIP, instance=instance)
    if not instance.record or series.filter(at__gt=now - LEAST_SAMPLE_GAP).exists():
        return False
    Sample.objects.create(record=instance.record, instance=instance, kind=Sample.Kind.ROUND_TRIP, value=ms, at=now)
    return True


def _snaps(cuzk: dict[str, Any] | None) -> int:
    match cuzk:
        case {"counters": {"completed_by_kind": {"snap-update": int(count)}}}:
            return max(0, count)
    return 0


def _completed(cuzk: dict[str, Any] | None) -> int:
    match cuzk:
        case {"counters": {"total_completed": int(count)}}:
            return count
    return 0
