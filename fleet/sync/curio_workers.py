"""Stores what Curio shows of its nodes. Call these inside `locked()`."""

from dataclasses import replace
from datetime import timedelta

import curio
from curio.types import NEVER
from fleet.machines import records
from fleet.models import Instance, Outcome, Worker
from fleet.models.fields import storable
from fleet.rules.demand import is_live, takes
from fleet.rules.lifecycle import Heard, Kind

FORGOTTEN_AFTER = timedelta(days=30)
SEEN = ["curio_id", "name", "version", "tasks", "cordoned", "owned", "proof_ids", "last_contact"]


def last_heard(reading: curio.Reading) -> curio.Reading:
    """Replaces each heartbeat whose date makes no sense with the last one that we stored."""
    doubted = [worker.address for worker in reading.workers if worker.false_contact]
    known = dict(Worker.objects.filter(address__in=doubted).values_list("address", "last_contact"))
    workers = (replace(w, last_contact=known[w.address]) if w.address in known else w for w in reading.workers)
    return replace(reading, workers=tuple(workers))


def remember(reading: curio.Reading) -> None:
    rows = [
        Worker(
            address=worker.address,
            curio_id=worker.id,
            name=storable(worker.name, 300),
            version=storable(worker.version, 100),
            tasks=worker.tasks,
            cordoned=worker.cordoned,
            owned=worker.owned,
            proof_ids=worker.proof_ids,
            first_seen=reading.at,
            last_contact=worker.last_contact,
        )
        for worker in reading.workers
    ]
    Worker.objects.bulk_create(rows, update_conflicts=True, unique_fields=["address"], update_fields=SEEN)
    deleted = Worker.objects.exclude(address__in=[row.address for row in rows])
    deleted.exclude(curio_id=None).update(curio_id=None, owned={}, proof_ids=[])
    deleted.filter(last_contact__lt=reading.at - FORGOTTEN_AFTER).delete()


def match(reading: curio.Reading, *, watching: bool) -> None:
    """Match workers to instances by address. A fresh heartbeat at an instance's address makes it live."""
    now, workers = reading.at, {worker.address: worker for worker in reading.workers}
    for instance in Instance.objects.ours().present().filter(curio_address__in=workers):
        worker = workers[instance.curio_address or ""]
        if worker.last_contact == NEVER:
            continue
        instance.heartbeat_at = min(worker.last_contact, now)
        # Work is on offer only if each worker could have a task: a few unclaimed ones do not make a fleet busy.
        offered = sum(count for task, count in reading.flow.waiting.items() if takes(worker, task)) >= len(workers)
        live, first_boot = is_live(worker, now), instance.offer_id and not instance.live_at
        fed = live and not worker.cordoned and (offered or bool(worker.proof_ids))
        if instance.advance(Heard(worker.last_contact, live, fed, watching), now):
            instance.settle(Kind.START, Outcome.DONE, "Its worker is back.", now)
            if first_boot:
                records.note_boot(instance, now)
        instance.save()
