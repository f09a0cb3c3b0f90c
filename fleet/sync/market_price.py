"""Finds what the proof market pays, in dollars per unit of work."""

from dataclasses import replace
from datetime import datetime

from curio import CurioError, Market
from curio.types import ATTO, MARKET_TASK
from fleet.clients import Outside
from fleet.machines import records
from fleet.money import recent_pay
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity
from fleet.rules.sales import UNDER_COST_FOR, Price, Sales, Source, quoted

ALERT = "market_price"  # the alert's key and source


def priced(sales: Sales, outside: Outside, market: Market, fil_usd: float | None, now: datetime) -> Sales:
    """`sales` with the present price and paid share. This may call the market, so never call it inside `locked()`."""
    paid_share = 1 - market.challenges_1h / market.submitted_1h if market.submitted_1h else 1
    sales = replace(sales, ask=market.ask, paid_share=paid_share, price=None)
    if not (fil_usd and sales.selling):
        alerts.sync([], ALERT, now)
        return sales
    # A payment is for one proof, so it is divided by the mean units of the proofs that were being made then.
    public, units = _public(outside, now), records.mean_units(recent_pay.last_at(now) or now, MARKET_TASK)
    hour, quarter = (paid and paid / units for paid in (recent_pay.last_hour(now), recent_pay.for_a_quarter(now)))
    if public is not None:
        sales, highest = quoted(sales, public, now)
        # Until the public price has been watched for 15 minutes, our payments stand in for its history.
        fil, source, quarter = public, Source.PUBLIC, quarter and max(quarter, public) if highest is None else highest
    else:
        fil, source = ((market.ask or 0) / ATTO, Source.ASK) if hour is None else (hour, Source.PAID)
        # The last payments may be days old, and one failed call must not let them park the fleet.
        fresh = [price for at, price in sales.quotes if now - UNDER_COST_FOR <= at <= now]
        quarter = None if quarter is None else max([quarter, *fresh])
    return replace(sales, price=Price(fil * fil_usd, source, quarter and quarter * fil_usd))


def _public(outside: Outside, now: datetime) -> float | None:
    price, concerns = None, []
    try:
        price = outside.market.fil_per_unit() if outside.market else None
    except CurioError as error:
        concerns = [Concern(ALERT, Severity.WARNING, f"{error}. Meanwhile the price is that of our payments.")]
    alerts.sync(concerns, ALERT, now)
    return price
