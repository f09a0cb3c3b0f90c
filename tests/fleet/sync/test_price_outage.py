"""The public price fails for a while, and the last payments are old."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest

from curio import Market
from curio.public_price import PublicPrice
from fleet.models import Payment
from fleet.rules.sales import Sales
from fleet.sync.market_price import priced

NOW = datetime(2030, 1, 9, tzinfo=UTC)


@pytest.mark.parametrize(("minutes", "under_cost"), [(1, False), (16, True)])
def test_old_poor_payments_count_only_once_the_last_good_quote_is_15_minutes_old(db, minutes, under_cost):
    for nonce in (1, 2):
        Payment.every.create(wallet=1, nonce=nonce, at=NOW - timedelta(days=nonce), atto=str(10**15))
    replies = iter([httpx.Response(200, json={"price_nfil_base": 10**7}), httpx.Response(503)])
    outside = SimpleNamespace(market=PublicPrice("http://127.0.0.1", httpx.MockTransport(lambda _: next(replies))))
    sales = priced(Sales(selling=True, cheapest=0.005), outside, Market(), 1, NOW)
    assert not sales.under_cost
    assert priced(sales, outside, Market(), 1, NOW + timedelta(minutes=minutes)).under_cost == under_cost
