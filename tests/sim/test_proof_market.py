from dataclasses import replace

import pytest

from curio.public_price import USUAL_BASE, PublicPrice
from curio.web import Web
from sim.market import SELLING_WORLD
from sim.proof_market import NEW_WALLET, OPENING_TOTAL
from sim.simulator import MarketSettings
from tests.sim.rig import PUNCTUAL

PAYMENTS = "proofshare_provider_payments"


@pytest.fixture
def seller(make_rig):
    def make(demand=450, **selling):
        rig = make_rig(demand=demand, cluster=replace(PUNCTUAL, market=True, selling=MarketSettings(**selling)))
        rig.ids, rig.web = rig.booted(1), Web(rig.url, rig.transport())
        return rig

    return make


def test_payments_are_running_totals_with_late_and_missing_rows_and_outlast_the_purge(seller):
    rig = seller(snap_share=0.25)
    for _ in range(24):
        rig.advance(10)
    rig.set_market(wallet=NEW_WALLET)
    rig.advance(hours=50)
    rows = rig.db.rows(f"SELECT provider_id, payment_nonce, payment_cumulative_amount FROM {PAYMENTS} ORDER BY rowid")
    totals = {wallet: int(total) for wallet, _, total in sorted(rows)}
    assert sum(totals.values()) - OPENING_TOTAL == rig.market.earned > 2**64
    old = [nonce for wallet, nonce, _ in rows if wallet == 1000]
    assert old != sorted(old)
    assert len(old) <= max(old) - min(old)
    assert rig.count("proofshare_queue WHERE submit_done") < 0.95 * len(rig.market.payments)
    assert rig.count(f"{PAYMENTS}_settlement") == 9
    assert {round(paid.atto / rig.market.price, 6) for paid in rig.market.payments} == {1, 1.6}
    assert len(rig.market.payments) == pytest.approx(54 * 55 / 1.15, rel=0.05)


def test_a_seller_short_of_slots_has_its_queue_filled_with_challenges_that_earn_them(seller):
    rig = seller(demand=0, slots=8)
    rig.advance(hours=1)
    assert rig.count("proofshare_queue WHERE compute_task_id IS NOT NULL") == 10
    rig.advance(hours=3)
    assert rig.count("proofshare_queue WHERE was_pow") == rig.market.challenges >= 100
    assert (rig.market.earned, rig.count("proofshare_queue WHERE NOT submit_done")) == (0, 0)


def test_a_last_worker_that_is_cordoned_submits_nothing_and_misses_deadlines(seller):
    rig = seller()
    rig.advance(30)
    earned = rig.market.earned
    rig.web.cordon(1)
    rig.advance(55)
    assert rig.market.earned == earned
    assert rig.market.missed == rig.count("proofshare_queue WHERE compute_done AND NOT submit_done") == 2


@pytest.mark.parametrize("withdrawn", [False, True])
def test_asks_are_replaced_while_a_node_lives_and_stay_open_after_it(seller, withdrawn):
    rig = seller(demand=0, ask=10**15 + 1)
    rig.web.set_market(False, "f01000", 10**15 + 1)
    rig.web.withdraw_asks()
    assert rig.rpc("PSGetMeta")["result"] == {"enabled": False, "wallet": "f01000", "price": "0.001000000000000001"}
    assert len(rig.rpc("PSListAsks")["result"]) == 8
    rig.crash(rig.ids[0])
    if withdrawn:
        rig.web.withdraw_asks()
    rig.set_demand(450)
    rig.advance(hours=1)
    assert rig.market.missed == (0 if withdrawn else 8)


def test_the_selling_world_shows_its_price_and_matches_no_ask_above_it(make_rig):
    rig = make_rig(settings=SELLING_WORLD)
    rig.set_market(ask=10**18)
    rig.booted(1)
    rig.advance(hours=1)
    fil = PublicPrice(rig.url + USUAL_BASE, rig.transport()).fil_per_unit()
    assert fil == pytest.approx(rig.world.price(2) / rig.market.settings.fil_usd)
    assert rig.world.served == 0 < rig.world.offered
