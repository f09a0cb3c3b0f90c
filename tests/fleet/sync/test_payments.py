from datetime import timedelta
from itertools import accumulate
from random import Random

import pytest
from django.core.management import call_command

from curio import payments as table
from curio.types import ATTO
from fleet.models import NonceGap, Payment, Takings
from fleet.money import earnings, recent_pay
from fleet.operator.periods import Period
from fleet.readouts import sales
from fleet.sync import payments
from sim.curio_db import PostgresCluster
from tests.support.databases import using
from tests.support.payments import pay

BIG, DAY = 2**70 + 1, timedelta(days=1)


def read(herd):
    assert payments.read(herd.outside) == ""
    return earnings.total(days().values())


def days():
    return earnings.paid_by_day(Period(), None)


def steps():
    return list(Payment.every.order_by("wallet", "nonce").values_list("step", "atto"))


@pytest.mark.parametrize(
    ("rows", "earned", "bad"),
    [
        ([(0, 100), (1, 300)], 300, 0),
        ([(1, 100), (2, 300)], 300, 0),
        ([(2, BIG), (3, BIG + 7)], 7, 0),
        ([(1, 100), (2, "12 FIL"), (3, 300), (4, 400)], 400, 1),
        ([(1, "-5"), (2, 200)], 200, 1),
        ([(5, ""), (6, 200), (7, 300)], 100, 1),
        ([(1, 100), (2, 200), (3, 50), (4, 60), (5, 300)], 300, 2),
        ([(1, 900), (2, 10), (3, 20), (4, 30), (5, 40)], 920, 2),
        ([(1, 100), (table.LAST_NONCE, 300)], 300, 0),
    ],
)
@pytest.mark.parametrize("how", ["as they come", "newest first"])
def test_steps_are_the_same_however_they_are_read(herd, monkeypatch, rows, earned, bad, how):
    monkeypatch.setattr(payments, "ROWS_AT_ONCE", 1 if how == "newest first" else 500)
    for batch in [[row] for row in rows] if how == "as they come" else [rows]:
        pay(herd, *batch)
        found = read(herd)
    assert (found.atto, sum(step in ("malformed", "backwards") for step, _ in steps())) == (earned, bad)
    assert (read(herd), list(herd.alerts)) == (found, ["bad-payment"] * bool(bad))


def test_rows_that_commit_in_any_order_give_each_day_its_own(herd):
    rng, now = Random(1), herd.clock.now()
    amounts = [rng.randrange(BIG) for _ in range(30)]
    rows = [(n + 1, total, now - (30 - n) * DAY) for n, total in enumerate(accumulate(amounts))]
    for row in rng.sample(rows, 30):
        pay(herd, row)
        read(herd)
    assert [day.atto for _, day in sorted(days().items())] == amounts
    assert (Payment.objects.count(), {gap.low for gap in NonceGap.objects.all()}) == (30, {0, 31})


def test_a_late_row_moves_no_total_and_only_single_proofs_set_the_price(herd):
    herd.policy(fil_usd=2)
    pay(herd, (50, 100 * ATTO), (51, 101 * ATTO), (55, 105 * ATTO))
    before = read(herd)
    assert (before.atto, before.usd, recent_pay.last_hour(herd.clock.now())) == (5 * ATTO, 10, 1)
    herd.policy(fil_usd=9)
    pay(herd, (52, 102 * ATTO), (54, 999 * ATTO), at=herd.clock.now() - DAY)
    after = read(herd)
    assert (after.atto, after.usd, after.payments) == (5 * ATTO, 10, 3)
    assert "Payment 54 to f077 has a running total that passes a later one" in herd.alerts["bad-payment"].text
    herd.sim.advance(hours=25)
    herd.monitor()
    assert "bad-payment" not in herd.alerts


def test_a_payment_keeps_its_rate_and_one_read_with_none_takes_the_first(herd):
    for nonce, rate, usd in ((1, None, 0), (2, 2, 4), (3, 5, 9), (4, None, 9), (5, 3, 15)):
        herd.policy(fil_usd=rate)
        pay(herd, (nonce, nonce * ATTO))
        assert read(herd).usd == usd


def test_a_long_history_is_read_newest_first_over_several_passes(herd, monkeypatch):
    monkeypatch.setattr(payments, "ROWS_AT_ONCE", 10)
    monkeypatch.setattr(payments, "OLD_BATCHES", 2)
    now = herd.clock.now()
    pay(herd, *((n, n * BIG, now - (50 - n) * DAY) for n in range(2, 51)))
    assert (read(herd).payments, days()[now.date()].atto, sales.overview(now).catching_up) == (29, BIG, True)
    assert (read(herd).atto, len(days()), sales.overview(now).catching_up) == (48 * BIG, 48, False)


def test_no_query_scans_the_payments(herd, monkeypatch):
    database, asked = herd.outside.curio.database, []
    query = database.query
    monkeypatch.setattr(database, "query", lambda sql, params=(): asked.append((sql, params)) or query(sql, params))
    pay(herd, (3, 1), (5, 2))
    read(herd)
    read(herd)
    plans = [
        row[-1] for sql, params in asked if table.TABLE in sql for row in query(f"EXPLAIN QUERY PLAN {sql}", params)
    ]
    assert {plan.split()[0] for plan in plans} == {"SEARCH"}


def test_where_keys_are_hashed_a_new_wallet_is_found_by_its_job(herd):
    db = herd.sim.db
    db.execute("CREATE TABLE pg_yb_catalog_version (db_oid integer)")
    pay(herd, (1, 5))
    assert read(herd).atto == 5
    pay(herd, (1, 7), wallet=78)
    assert read(herd).atto == 5
    db.insert(
        "proofshare_queue", "service_id obtained_at request_cid submit_done", [(1, herd.clock.now(), "job78-1", 1)]
    )
    assert read(herd).atto == 12


def test_it_is_exact_with_both_databases_on_postgresql(make_herd, postgres_url):
    herd = make_herd(cluster_db=PostgresCluster(postgres_url))
    now, db = herd.clock.now(), herd.sim.db
    pay(herd, (4, BIG, now - 400 * DAY), (5, 3 * BIG, "infinity"), (7, 4 * BIG), (8, "NaN"))
    db.insert(table.SETTLEMENTS, "provider_id payment_nonce settle_message_cid", [(77, 4, "a"), (77, 6, "b")])
    db.insert("proofshare_queue", "service_id obtained_at request_cid submit_done was_pow", [(1, now, "c", True, True)])
    with using(postgres_url):
        call_command("migrate", verbosity=0)
        read(herd)
        db.execute("DELETE FROM proofshare_queue")
        db.execute("CREATE TABLE pg_yb_catalog_version (db_oid integer)")
        read(herd)
        found = sales.overview(now)
        assert (found.today.atto, found.today.challenges, found.unsettled) == (3 * BIG, 1, BIG)
        assert Takings.objects.count() == 2
