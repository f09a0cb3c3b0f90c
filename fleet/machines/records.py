"""Credits work, boots and failures to instances and machines. Call these inside `locked()`."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from datetime import datetime, timedelta

from django.db.models import Avg

import curio
from curio.faults import OUT_OF_REACH
from curio.types import MARKET_TASK, SNAP_UNITS, Blame
from fleet.models import Attempt, Instance, Machine, Node, Record, Worker
from fleet.models.fields import storable
from fleet.money import ledger
from fleet.operator import logs
from fleet.rules import work
from fleet.rules.faults import Fault
from fleet.rules.policy import DEDICATED
from fleet.rules.record import avoidance

LONGEST_ATTEMPT = timedelta(hours=1)  # anything longer is a clock that jumped
CLOCK_DRIFT = timedelta(hours=3)
MIX_OVER = timedelta(hours=1)
SAME_FAILURE = timedelta(minutes=3)
CUT_LINK = "the link to cuzk was cut"
# A failure's blame depends on whether other workers fail too, so it is judged again for this long.
UNSETTLED = 2 * work.TOGETHER


def credit(new: Iterable[curio.Attempt], misdated: Container[int], now: datetime, *, watching: bool) -> None:
    """Store new attempts, and credit each to its instance or worker.

    `watching` means that the last pass was moments ago, so a new row is recent whatever its date says.
    """
    by_address = defaultdict(list)
    for found in new:
        just_now = watching and (found.id in misdated or found.end > now - CLOCK_DRIFT)
        by_address[found.address].append(row_of(found, now if just_now else min(found.end, now)))
    instances = Instance.objects.in_bulk(by_address, field_name="curio_address")
    records = Record.objects.in_bulk([instance.record_id for instance in instances.values()])
    for address, rows in by_address.items():
        busy = _added_busy_hours(address, rows)
        if instance := instances.get(address):
            if instance.layout == DEDICATED:
                _excuse_cut_links(instance, rows)
            credit_instance(instance, records[instance.record_id or 0], rows, busy, now)
        elif worker := Worker.objects.filter(address=address).first():
            done = [row.units for row in rows if row.ok]
            worker.belief = worker.belief.plus(now, proofs=len(done), units=sum(done), busy_hours=busy)
            worker.save(update_fields=["evidence"])
    rows = [row for rows in by_address.values() for row in rows]
    Attempt.objects.bulk_create(rows, batch_size=500)
    settle_blame(min([now, *(row.at for row in rows if not row.ok)]), now)


def _excuse_cut_links(instance: Instance, rows: Sequence[Attempt]) -> None:
    """A call that did not reach cuzk is the machine's failure only if `nodes` saw cuzk go while the link stayed up."""
    if lost := [row for row in rows if row.cause in OUT_OF_REACH]:
        failed_at = Node.objects.filter(instance=instance).values_list("cuzk_failed_at", flat=True).first()
        for row in lost:
            if not failed_at or abs(row.end - failed_at) > SAME_FAILURE:
                row.blame, row.cause = Blame.CLUSTER, CUT_LINK


def mean_units(now: datetime, task: str = "") -> float:
    """The mean units of work in a recent proof."""
    recent = Attempt.objects.filter(ok=True, at__gt=now - MIX_OVER)
    # We cannot tell the kind of a market proof that another node made, so those are left out.
    known = recent.filter(task=task) if task else recent
    return float(known.exclude(task=MARKET_TASK, instance=None).aggregate(mean=Avg("units", default=1))["mean"])


def credit_instance(instance: Instance, record: Record, rows: Sequence[Attempt], busy: float, now: datetime) -> None:
    tally(instance, record, rows, busy, now)
    record.save()
    hours = Counter(ledger.hour_of(row.at) for row in rows if row.ok)
    for hour, count in hours.items():
        share = busy * count / hours.total()
        ledger.book(instance, hour, proofs=count, busy=share * (instance.dph - instance.disk_dph))
    instance.save(update_fields=["proofs", "snaps", "proved_at"])


def tally(instance: Instance, record: Record, rows: Sequence[Attempt], busy: float, now: datetime) -> None:
    """Add the rows to the instance and its record, leaving out blame and the ledger. The caller saves all three."""
    proofs = [row for row in rows if row.ok]
    for row in rows:
        row.instance = instance
    _weigh(instance, proofs)
    for task, count in Counter(row.task for row in proofs).items():
        record.tally(task, proofs=count, busy_hours=busy * count / len(proofs))
    record.failures = dict(Counter(record.failures) + Counter(row.blame for row in rows if row.blame))
    record.belief = record.belief.plus(now, proofs=len(proofs), units=sum(row.units for row in proofs), busy_hours=busy)
    instance.proofs += len(proofs)
    instance.proved_at = max(filter(None, [instance.proved_at, *(row.at for row in proofs)]), default=None)


def _weigh(instance: Instance, proofs: Sequence[Attempt]) -> None:
    """Mark as many market proofs as Snap as cuzk has counted, since Curio's history does not give their kind."""
    instance.snaps += sum(row.units > 1 for row in proofs)
    for row in [row for row in proofs if row.task == MARKET_TASK][: max(0, instance.report.snaps - instance.snaps)]:
        row.units, instance.snaps = SNAP_UNITS, instance.snaps + 1


def settle_blame(since: datetime, now: datetime) -> None:
    """Count a failure against its machine, or take it back once other workers fail the same way."""
    nearby = Attempt.objects.filter(at__gte=since - 2 * UNSETTLED)
    failed = list(nearby.filter(ok=False).exclude(blame=""))
    if not failed:
        return
    failures = [work.Failure(row.id, row.task_id, row.address, row.blame, row.cause, row.at) for row in failed]
    faults = work.machine_faults(failures, nearby.values("address").distinct().count())
    turned = [
        row for row in failed if row.instance_id and row.at >= since - UNSETTLED and row.fault != (row.id in faults)
    ]
    changes: Counter[tuple[int, str]] = Counter()
    for row in turned:
        row.fault = not row.fault
        changes[row.instance_id or 0, row.task] += 1 if row.fault else -1
    Attempt.objects.bulk_update(turned, ["fault"], batch_size=500)
    for (key, task), errors in changes.items():
        instance = Instance.objects.get(pk=key)
        instance.errors += errors
        instance.save(update_fields=["errors"])
        record = Record.objects.get(instances=instance)
        record.tally(task, errors=errors)
        record.belief = record.belief.plus(now, errors=errors)
        record.save()


def note_boot(instance: Instance, now: datetime) -> None:
    record = Record.of(instance.config)
    record.boots += 1
    record.belief = record.belief.booted(now, now - instance.created_at)
    record.save()


def note_stay(instance: Instance, now: datetime) -> None:
    """Credit the hours that the instance has just spent working, which count towards the machine's crash rate."""
    record = Record.of(instance.config)
    record.belief = record.belief.plus(now, live_hours=max(0.0, (now - instance.phase_since) / ledger.HOUR))
    record.save()


def note_failure(instance: Instance, fault: Fault, now: datetime) -> None:
    """Record the fault for which the instance is being given up. The caller saves the instance."""
    if not instance.proofs and fault.fails_launch:
        instance.launch_failed_at, instance.doubts_image = now, fault.shared
    if not fault.blame:
        return
    record = Record.of(instance.config)
    crashed = int(fault.is_crash(instance.live_at))
    record.crashes += crashed
    record.failed_boots += 1 - crashed
    record.belief = record.belief.plus(now, crashes=crashed, failed_boots=1 - crashed)
    record.save()
    machine = Machine.objects.get(pk=record.machine_id)
    machine.failures += 1
    machine.avoid_until = now + avoidance(machine.failures)
    machine.last_failure = storable(f"{now:%Y-%m-%d}: {instance} {fault.text}", 600)
    machine.save(update_fields=["failures", "avoid_until", "last_failure"])


def row_of(found: curio.Attempt, at: datetime) -> Attempt:
    return Attempt(
        id=found.id,
        task_id=found.task_id,
        task=found.task,
        address=found.address,
        start=max(found.start, found.end - LONGEST_ATTEMPT),
        end=found.end,
        at=at,
        ok=found.ok,
        units=SNAP_UNITS if found.task == "UpdateProve" else 1,
        error="" if found.ok else logs.clean(found.error, 500),
        blame=found.blame or "",
        cause=found.cause,
    )


def _added_busy_hours(address: str, rows: Iterable[Attempt]) -> float:
    new = [(row.start, row.end) for row in rows if row.ok]
    if not new:
        return 0
    first, last = min(start for start, _ in new), max(end for _, end in new)
    around = Attempt.objects.filter(address=address, ok=True, end__range=(first, last + LONGEST_ATTEMPT))
    old = list(around.values_list("start", "end"))
    return work.busy_hours(old + new) - work.busy_hours(old)
