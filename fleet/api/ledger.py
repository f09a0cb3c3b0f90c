"""The routes for the ledger and the statement."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from fleet import clock
from fleet.api.common import Days, Pages, Tz
from fleet.money import ledger_sums, statements
from fleet.money.ledger_totals import By
from fleet.operator import periods

router = Router(tags=["ledger"])


class LedgerTotal(Schema):
    boot: float
    proving: float
    idle: float
    disk: float
    bandwidth: float
    total: float
    proofs: int


class LedgerRow(LedgerTotal):
    day: date | None = None
    machine_id: int | None = None
    instance_id: int | None = None
    label: str | None = None


class Totalled(Pages):
    class Output(Pages.Output):
        total: LedgerTotal = Field(description="Of all the days asked for, and not only of this page.")

    def paginate_queryset(self, *args: Any, **params: Any) -> Any:
        return super().paginate_queryset(*args, **params) | {"total": ledger_sums.total(params["days"].period)}


@router.get("/ledger", response=list[LedgerRow])
@paginate(Totalled)
def ledger(request: HttpRequest, days: Query[Days], by: By = "day") -> Sequence[ledger_sums.Cost]:
    """Dollars by day, machine or instance. The ledger is by UTC hour, which counts in the day in which it starts."""
    return ledger_sums.table(by, days.period)


@router.get("/statement", response=statements.Statement, exclude_none=True)
def statement(request: HttpRequest, month: str = "", tz: Tz = "") -> statements.Statement:
    """A month, like 2026-03, from opening to closing credit. The default is this month."""
    try:
        return statements.of(month, clock.now(), periods.zone_of(tz))
    except statements.BadMonth as error:
        raise HttpError(422, str(error)) from None
    except statements.NoRecords as error:
        raise HttpError(404, str(error)) from None
