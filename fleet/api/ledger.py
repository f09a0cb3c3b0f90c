"""The routes for the ledger and the statement."""

from datetime import date
from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from fleet import clock
from fleet.api.common import Pages
from fleet.money import ledger_totals, statements

router = Router(tags=["ledger"])


class LedgerRow(Schema):
    day: date | None = None
    machine_id: int | None = None
    instance_id: int | None = Field(None, validation_alias="vast_id")
    label: str | None = None
    boot: float = Field(validation_alias="boot_dollars")
    proving: float = Field(validation_alias="proving_dollars")
    idle: float = Field(validation_alias="idle_dollars")
    disk: float = Field(validation_alias="disk_dollars")
    bandwidth: float = Field(validation_alias="bandwidth_dollars")
    total: float = Field(validation_alias="dollars")
    proofs: int = Field(validation_alias="proof_count")


@router.get("/ledger", response=list[LedgerRow])
@paginate(Pages)
def ledger(
    request: HttpRequest, by: ledger_totals.By = "day", since: date | None = None, until: date | None = None
) -> Any:
    """Dollars by day, machine or instance. `since` and `until` are UTC days, both included."""
    return rows(by, since, until)


def rows(by: ledger_totals.By, since: date | None, until: date | None) -> Any:
    check_days(since, until)
    return ledger_totals.table(by, since, until)


def check_days(since: date | None, until: date | None) -> None:
    if since and until and since > until:
        raise HttpError(422, f"since ({since}) is after until ({until}).")


@router.get("/statement", response=statements.Statement, exclude_none=True)
def statement(request: HttpRequest, month: str = "") -> statements.Statement:
    """A month, like 2026-03, from opening to closing credit. The default is this month."""
    try:
        return statements.of(month, clock.now())
    except statements.BadMonth as error:
        raise HttpError(422, str(error)) from None
    except statements.NoRecords as error:
        raise HttpError(404, str(error)) from None
