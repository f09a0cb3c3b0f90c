"""Offers, with what we know of their machines."""

from typing import Any

from django.http import HttpRequest
from ninja.errors import HttpError

import vast
from fleet.access.auth import ration
from fleet.api.common import go_router
from fleet.api.machines import known_perf
from fleet.api.notes import NoteOut
from fleet.clients import connect
from fleet.readouts import ranked_offers

ON_RECORD = ("proofs", "errors", "failures", "busy_hours", "boots", "failed_boots", "crashes", "dollars")

go = go_router("offers")


@go.get("/api/offers", response=dict[str, Any])
def list_offers(request: HttpRequest, filter: str = "") -> dict[str, Any]:
    """In the plan's order: best value first, with an untried machine ranked by a somewhat optimistic rate.

    `filter` replaces the policy's `offer_filter`. `filtered` counts offers on blocked machines.
    """
    ration(request, "offer searches")
    try:
        query = ranked_offers.parse(filter)
    except vast.QueryError as error:
        raise HttpError(400, str(error)) from None
    found, warnings = ranked_offers.look(connect(), query)
    perf, rows = known_perf([listed.record for listed in found if listed.record]), []
    for listed in found:
        candidate, record, bad = listed.candidate, listed.record, listed.blocked
        reason, remarks = listed.stance_reason, listed.notes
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
            "rate_basis": candidate.basis,
            "likely_rates": candidate.likely_rates,
            "expected_cost_per_proof": candidate.cost,
            "proxied": listed.proxied,
            "objection": candidate.objection,
        }
        rows.append({**candidate.offer.row, **ours})
    return {
        "offers": rows,
        "total": len(rows),
        "filtered": sum(row["is_bad_host"] for row in rows),
        "warnings": warnings,
    }
