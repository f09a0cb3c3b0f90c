"""The ledger, the earnings, the machines and their records, for a spreadsheet."""

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router

from fleet import clock
from fleet.api import earnings
from fleet.api.common import Days, replies_with
from fleet.api.machines import Listing
from fleet.models import Record, policy_to_show
from fleet.money.ledger_totals import By
from fleet.readouts import machine_ranking, spending
from fleet.readouts.spreadsheets import download

ON_RECORD = (
    *("machine_id", "gpu_name", "num_gpus", "proofs", "errors", "busy_hours", "measured"),
    *("boots", "failed_boots", "crashes", "dollars"),
)

router = Router(tags=["ledger"])


@router.get("/ledger.csv", openapi_extra=replies_with("text/csv"))
def ledger_csv(request: HttpRequest, days: Query[Days], by: By = "day") -> HttpResponse:
    """All the rows of /api/ledger."""
    return spending.as_csv(by, days.period)


@router.get("/earnings.csv", openapi_extra=replies_with("text/csv"))
def earnings_csv(request: HttpRequest, days: Query[Days], by: By = "day") -> HttpResponse:
    """All the rows of /api/earnings."""
    fil_usd = policy_to_show().fil_usd
    columns = [*spending.GROUPED_BY[by], "fil", "atto", *(["usd", "cost", "margin"] if fil_usd else [])]
    columns += ["payments", "challenges"] if by == "day" else ["estimate"]
    table = earnings.rows(by, earnings.table(by, days.period, fil_usd), fil_usd)
    return download("earnings", columns, ([row[name] for name in columns] for row in table))


@router.get("/machines.csv", openapi_extra=replies_with("text/csv"))
def machines_csv(request: HttpRequest, listing: Query[Listing]) -> HttpResponse:
    """All the rows of /api/machines, without their records."""
    return machine_ranking.as_csv(listing.machines(), clock.now())


@router.get("/records.csv", openapi_extra=replies_with("text/csv"))
def records_csv(request: HttpRequest) -> HttpResponse:
    """One row per machine and GPU configuration. `measured` is in proofs per hour."""
    now, records = clock.now(), Record.objects.select_related("machine").defer("evidence").order_by("machine", "id")
    table = (
        [*(getattr(record, name) for name in ON_RECORD), record.machine.location, record.machine.stance_at(now)]
        for record in records
    )
    return download("records", [*ON_RECORD, "location", "stance"], table)
