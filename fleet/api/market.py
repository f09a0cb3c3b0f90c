"""Offers, with what we know of their machines."""

from typing import Any

from django.http import HttpRequest
from ninja.errors import HttpError

import vast
from fleet import notes, offers, snapshot
from fleet.api.common import go_router, outages
from fleet.api.machines import known_perf
from fleet.api.notes import NoteOut
from fleet.models import Machine, Record, current_policy
from fleet.outside import connect
from fleet.rules.ranking import rank
from fleet.rules.state import Stance

ON_RECORD = ("proofs", "errors", "failures", "busy_hours", "boots", "failed_boots", "crashes", "dollars")

go = go_router("offers")


@go.get("/api/offers", response=dict[str, Any])
def list_offers(request: HttpRequest, filter: str = "") -> dict[str, Any]:
    """Best value first. `filter` replaces the policy's `offer_filter`. `filtered` counts offers on blocked machines."""
    try:
        query = vast.Query.parse(filter.strip() or current_policy().offer_filter)
    except vast.QueryError as error:
        raise HttpError(400, str(error)) from None
    outside = connect()
    with outages():
        found, caveat = offers.browse(outside, query)
    machines = Machine.objects.in_bulk({offer.machine_id for offer in found})
    records = {record.config: record for record in Record.objects.filter(machine__in=machines)}
    perf, rows = known_perf(list(records.values())), []
    noted = notes.on(machines, outside.clock.now())
    for candidate in rank(found, snapshot.load(outside.clock.now())):
        record, bad = records.get(candidate.config), candidate.stance == Stance.BLOCKED
        reason = "" if candidate.stance == Stance.NEUTRAL else machines[candidate.offer.machine_id].stance_reason
        remarks = noted.get(candidate.offer.machine_id, [])
        ours = {
            "known_perf": record and perf.get(record.pk),
            "is_bad_host": bad,
            "bad_reason": reason if bad else "",
            "record": record and {name: getattr(record, name) for name in ON_RECORD},
            "stance": candidate.stance,
            "stance_reason": reason,
            "notes": [NoteOut.of(note).model_dump() for note in remarks],
            "note_count": len(remarks),
            "expected_rate": candidate.rate,
            "expected_cost_per_proof": candidate.cost,
            "objection": candidate.objection,
        }
        rows.append({**candidate.offer.row, **ours})
    return {
        "offers": rows,
        "total": len(rows),
        "filtered": sum(row["is_bad_host"] for row in rows),
        "warnings": [*query.warnings, *([caveat] if caveat else [])],
    }
