"""Offers for an operator to look at, with what we know of their machines."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Max

import vast
from fleet import snapshot
from fleet.clients import Outside
from fleet.machines import offers, scarcity
from fleet.models import Machine, Note, Record, Sample, current_policy
from fleet.operator import notes
from fleet.readouts.layout import proxied
from fleet.rules.ranking import Candidate, rank
from fleet.rules.state import FleetState, Stance


@dataclass(frozen=True, slots=True)
class Listed:
    candidate: Candidate
    record: Record | None
    benchmark: float | None  # its best
    stance_reason: str
    notes: list[Note]
    proxied: bool

    @property
    def blocked(self) -> bool:
        return self.candidate.stance == Stance.BLOCKED


def parse(text: str) -> vast.Query:
    """By default, the policy's offer_filter. Raises QueryError."""
    return vast.Query.parse(text.strip() or current_policy().offer_filter)


def look(outside: Outside, query: vast.Query, state: FleetState | None = None) -> tuple[list[Listed], list[str]]:
    """The offers in the plan's order, and warnings on the query, the quota and a short list. Raises VastError."""
    found, caveat = offers.browse(outside, query)
    now, machines = outside.clock.now(), Machine.objects.in_bulk({offer.machine_id for offer in found})
    records = {record.config: record for record in Record.objects.filter(machine__in=machines).defer("evidence")}
    best, noted, rows = benchmarks(list(records.values())), notes.on(machines, now), []
    state = state or snapshot.load(now)
    for candidate in rank(found, state):
        record, machine_id = records.get(candidate.config), candidate.offer.machine_id
        reason = "" if candidate.stance == Stance.NEUTRAL else machines[machine_id].stance_reason
        benchmark = best[record.pk][0] if record and record.pk in best else None
        remarks = noted.get(machine_id, [])
        rows.append(Listed(candidate, record, benchmark, reason, remarks, proxied(candidate.offer, state)))
    return rows, [*query.warnings, *filter(None, (caveat, scarcity.explain(outside, query, len(found))))]


def benchmarks(records: list[Record]) -> dict[int, tuple[float, datetime]]:
    """By record: its best benchmark, and the date of its latest."""
    samples = Sample.objects.filter(record__in=records, kind=Sample.Kind.BENCHMARK)
    return {key: (best, at) for key, best, at in samples.values_list("record").annotate(Max("value"), Max("at"))}
