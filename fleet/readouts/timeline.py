"""What happened to some rentals, newest first."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from fleet.models import Action, Diagnosis, Instance
from fleet.rules.lifecycle import Phase

MOST_EVENTS = 30


class Event(NamedTuple):
    at: datetime
    title: str
    text: str = ""
    vast_id: int | None = None
    action: Action | None = None


def events(instances: Sequence[Instance], actions: QuerySet[Action]) -> list[Event]:
    ids = {instance.pk: instance.vast_id for instance in instances}
    found = [event for instance in instances for event in _milestones(instance)]
    found += [
        Event(action.created_at, action.kind.capitalize(), action.reason, action.vast_id, action)
        for action in actions.defer("reasoning", "offer")[:MOST_EVENTS]
    ]
    found += [
        Event(each.created_at, f"Diagnosed: {each.get_verdict_display()}", each.reason, ids[each.instance_id])
        for each in Diagnosis.objects.filter(instance__in=ids).defer("evidence")[:MOST_EVENTS]
    ]
    return sorted(found, key=lambda event: event.at)[::-1][:MOST_EVENTS]


def _milestones(instance: Instance) -> Iterator[Event]:
    bench = f"{instance.bench_rate or 0:.0f} proofs/h, against a pass mark of {instance.min_rate:.0f}."
    listed = instance.phase not in (Phase.UNCONFIRMED, Phase.LOST)
    for at, title, text in (
        (instance.created_at if listed else None, "Rented" if instance.offer_id else "First seen", ""),
        (instance.registered_at, "Worker registered", ""),
        (instance.param_done_at, "Parameters downloaded", ""),
        (instance.bench_done_at, "Benchmark passed" if instance.bench_passed else "Benchmark failed", bench),
        (instance.live_at, "Joined the cluster" if instance.offer_id else "Adopted", ""),
        (instance.ended_at, "Ended" if listed else "Not rented", instance.end_reason),
    ):
        if at:
            yield Event(at, title, text, instance.vast_id)
