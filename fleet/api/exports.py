"""The ledger, the earnings and the machines' records, for a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router

from fleet import clock
from fleet.api import earnings
from fleet.api.common import replies_with
from fleet.api.ledger import LedgerRow, rows
from fleet.models import Record, policy_to_show
from fleet.money import ledger_totals

FORMULA_MARKS = tuple("=+-@＝＋－＠")
GROUPED_BY = {"day": ["day"], "machine": ["machine_id"], "instance": ["instance_id", "label"]}
ON_RECORD = (
    *("machine_id", "gpu_name", "num_gpus", "proofs", "errors", "busy_hours", "measured"),
    *("boots", "failed_boots", "crashes", "dollars"),
)

router = Router(tags=["ledger"])


@router.get("/ledger.csv", openapi_extra=replies_with("text/csv"))
def ledger_csv(
    request: HttpRequest, by: ledger_totals.By = "day", since: date | None = None, until: date | None = None
) -> HttpResponse:
    """All the rows of /api/ledger."""
    columns = [*GROUPED_BY[by], *ledger_totals.PARTS, "total", "proofs"]
    table = (LedgerRow.model_validate(row) for row in rows(by, since, until))
    return _download("ledger", columns, ([getattr(row, name) for name in columns] for row in table))


@router.get("/earnings.csv", openapi_extra=replies_with("text/csv"))
def earnings_csv(
    request: HttpRequest, by: ledger_totals.By = "day", since: date | None = None, until: date | None = None
) -> HttpResponse:
    """All the rows of /api/earnings."""
    fil_usd = policy_to_show().fil_usd
    columns = [*GROUPED_BY[by], "fil", "atto", *(["usd", "cost", "margin"] if fil_usd else [])]
    columns += ["payments", "challenges"] if by == "day" else ["estimate"]
    table = earnings.rows(by, since, until, fil_usd)
    return _download("earnings", columns, ([row[name] for name in columns] for row in table))


@router.get("/records.csv", openapi_extra=replies_with("text/csv"))
def records_csv(request: HttpRequest) -> HttpResponse:
    """One row per machine and GPU configuration. `measured` is in proofs per hour."""
    now, records = clock.now(), Record.objects.select_related("machine").defer("evidence").order_by("machine", "id")
    table = (
        [*(getattr(record, name) for name in ON_RECORD), record.machine.location, record.machine.stance_at(now)]
        for record in records
    )
    return _download("records", [*ON_RECORD, "location", "stance"], table)


def _download(name: str, columns: Sequence[str], table: Iterable[Sequence[Any]]) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="{name}.csv"'
    writer = csv.writer(response, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_cell(value) for value in row] for row in table)
    return response


def _cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes first."""
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_MARKS):
        return f"'{value}"
    return round(value, 6) if isinstance(value, float) else value
