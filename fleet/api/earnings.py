"""The routes for what the proof market pays. FIL and attoFIL are decimal text, which no reader rounds."""

from datetime import date, datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from ninja.pagination import paginate

from fleet import clock
from fleet.api.common import LONGEST_PAGE, Days, Pages, Tz
from fleet.models import Instance, Status, policy_to_show
from fleet.money import earnings, shares
from fleet.money.earnings import Earned, as_fil
from fleet.money.ledger_totals import By
from fleet.operator import periods
from fleet.readouts import sales

Table = list[tuple[Any, Earned]]  # Each has its day, or its machine's or instance's key.

router = Router(tags=["ledger"])


class EarningsRow(Schema):
    day: date | None = None
    machine_id: int | None = Field(None, description="Null for what our instances did not earn.")
    instance_id: int | None = None
    label: str | None = None
    fil: str
    atto: str
    usd: float | None = Field(None, description="This and the next two need the policy's fil_usd.")
    cost: float | None = None
    margin: float | None = None
    payments: int | None = None
    challenges: int | None = Field(None, description="Unpaid jobs, which buy work slots.")
    estimate: bool | None = Field(None, description="No payment names a worker, so it is shared by market work.")


class WalletOut(Schema):
    wallet: str
    total_fil: str = Field(description="Its running total, with any opening balance.")
    unsettled_fil: str
    settled_nonce: int | None
    settled_at: datetime | None


class SalesOut(Schema):
    selling: bool = Field(description="If false, there is no other field.")
    yesterday: EarningsRow | None = None
    today: EarningsRow | None = None
    last_24h: EarningsRow | None = None
    ask_fil: str | None = Field(None, description="Per unit of work, as are the next two.")
    break_even_ask_fil: str | None = None
    price_usd: float | None = None
    price_source: str | None = None
    unsettled_fil: str | None = None
    wallets: list[WalletOut] | None = None
    catching_up: bool | None = Field(None, description="Older payments are still being read.")


class Worded(Pages):
    """A year can have tens of thousands of instances, so only one page of them is named and put into figures."""

    def paginate_queryset(self, *args: Any, **params: Any) -> Any:
        page = super().paginate_queryset(*args, **params)
        return page | {"items": rows(params["by"], page["items"], policy_to_show().fil_usd)}


@router.get("/earnings", response=list[EarningsRow], exclude_unset=True)
@paginate(Worded)
def earned(request: HttpRequest, days: Query[Days], by: By = "day") -> Table:
    """Exact by day. By machine or instance it is an estimate, from each one's share of the market work."""
    return table(by, days.period, policy_to_show().fil_usd)


def table(by: By, period: periods.Period, fil_usd: float | None) -> Table:
    if not earnings.sells(Status.get()):
        return []
    return list((earnings.daily(period, fil_usd) if by == "day" else shares.table(by, period, fil_usd)).items())


def rows(by: By, found: Table, fil_usd: float | None) -> list[dict[str, Any]]:
    if by == "day":
        return [{"day": day, **_counted(sums, fil_usd)} for day, sums in found]
    names: dict[int | None, Any] = {None: {"instance_id": None, "label": None}}
    if by == "instance":
        named = Instance.objects.ours().values_list("id", "vast_id", "label")
        named = named.filter(pk__in=[key for key, _ in found]) if len(found) <= LONGEST_PAGE else named
        names |= {key: {"instance_id": vast_id, "label": label} for key, vast_id, label in named}
    return [
        {**(names[key] if by == "instance" else {"machine_id": key}), **share.figures(fil_usd), "estimate": True}
        for key, share in found
    ]


@router.get("/sales", response=SalesOut, exclude_unset=True)
def selling(request: HttpRequest, tz: Tz = "") -> dict[str, Any]:
    """The latest margins, our ask beside the one that breaks even, and what each wallet has yet to settle."""
    if not (found := sales.overview(clock.now(), periods.zone_of(tz))):
        return {"selling": False}
    return {
        "selling": True,
        "yesterday": _counted(found.yesterday, found.fil_usd),
        "today": _counted(found.today, found.fil_usd),
        "last_24h": _counted(found.last_day, found.fil_usd),
        "ask_fil": None if found.ask is None else as_fil(found.ask),
        "break_even_ask_fil": None if found.break_even_ask is None else as_fil(found.break_even_ask),
        "price_usd": found.price and found.price.now,
        "price_source": found.price and found.price.source,
        "unsettled_fil": as_fil(found.unsettled),
        "wallets": [
            {
                "wallet": str(purse.wallet),
                "total_fil": as_fil(purse.total),
                "unsettled_fil": as_fil(purse.unsettled),
                "settled_nonce": purse.wallet.settled_nonce,
                "settled_at": purse.wallet.settled_at,
            }
            for purse in found.purses
        ],
        "catching_up": found.catching_up,
    }


def _counted(sums: Earned, fil_usd: float | None) -> dict[str, Any]:
    return {**sums.figures(fil_usd), "payments": sums.payments, "challenges": sums.challenges}
