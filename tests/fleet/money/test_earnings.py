"""Earnings through the full stack, as each page and route shows them."""

import csv
import json
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from io import StringIO

import pytest
from django.core.management import call_command

from agent import summary
from curio.types import ATTO
from fleet.models import Instance, Payment, PolicyVersion, Spend, Status, Takings
from fleet.readouts import sales
from fleet.rules.plan.planner import plan
from fleet.rules.sales import Source
from sim.cluster import ClusterSettings
from sim.proof_market import NEW_WALLET, MarketSettings
from sim.rig import outside_of
from sim.simulator import Machine
from tests.support.pages import queries
from tests.support.payments import pay


def seller(make_herd, *, demand=60, fil_usd=2.5, **market):
    cluster = ClusterSettings(market=True, selling=MarketSettings(fil_usd, **market))
    policy = {"fil_usd": fil_usd, "min_instances": 2, "target_rate": 100}
    return make_herd(demand=demand, machines=[Machine(1), Machine(2, price=0.6)], cluster=cluster, policy=policy).boot()


def shown(herd, client):
    """Everything in words, by where."""
    out, instance = StringIO(), Instance.objects.first()
    call_command("statement", stdout=out)
    paths = ("/", "/machines", "/machines/1", f"/instances/{instance.vast_id}", "/metrics", "/api/statement")
    pages = {path: client.get(path).text for path in paths}
    return pages | {"statement": out.getvalue(), "summary": summary.render(herd.state, plan(herd.state))}


def test_over_a_week_our_earnings_equal_the_simulators_to_the_attofil(make_herd, admin_client):
    herd = seller(make_herd, demand=15, fil_usd=0.0025, slots=9, snap_share=0.3)  # so that a day passes 64 bits
    herd.sim.top_up(500)
    market, start = herd.sim.market, herd.clock.now() - timedelta(minutes=herd.sim.world.now)
    for hours in (20, 30, 40, 40, 38):
        herd.sim.advance(hours=hours)
        herd.monitor()
        if hours == 30:
            herd.sim.set_market(wallet=NEW_WALLET)
            herd.outside.vast.close()
            herd.outside = outside_of(herd.sim)  # A restart: all that it knows is in its tables.
    [(queued,)] = herd.sim.db.rows("SELECT COUNT(*) FROM proofshare_queue")
    assert (queued < len(market.submitted) / 2, market.earned > 2**64, market.challenges > 0) == (True, True, True)
    assert {paid.wallet for paid in market.payments} == {1000, 1001}

    days = admin_client.get("/api/earnings?by=day").json()["items"]
    assert sum(int(day["atto"]) for day in days) == market.earned
    assert sum(day["challenges"] for day in days) == market.challenges
    truth = Counter()
    for paid in market.payments:
        truth[str((start + timedelta(minutes=paid.at)).date())] += paid.atto
    # A missing nonce's pay falls on the day of the next.
    assert {day["day"]: int(day["atto"]) for day in days} == pytest.approx(truth, rel=0.02)
    for by in ("day", "machine", "instance"):
        rows = list(csv.DictReader(admin_client.get(f"/api/earnings.csv?by={by}").text.splitlines()))
        assert sum(Decimal(row["fil"]) for row in rows) * ATTO == sum(int(row["atto"]) for row in rows) == market.earned

    wallets = admin_client.get("/api/sales").json()["wallets"]
    for wallet in wallets:
        own = [paid for paid in market.payments if f"f0{paid.wallet}" == wallet["wallet"]]
        unsettled = sum(paid.atto for paid in own if paid.nonce > wallet["settled_nonce"])
        assert Decimal(wallet["unsettled_fil"]) * ATTO == unsettled
    assert (len(wallets), "bad-payment" in herd.alerts) == (2, False)


def test_margin_is_shown_wherever_cost_is(make_herd, admin_client):
    herd = seller(make_herd)
    for hours in (23, 1):
        herd.sim.advance(hours=hours)
        herd.monitor()
    market, now = herd.sim.market, herd.clock.now()
    today, yesterday = admin_client.get("/api/earnings").json()["items"]
    ledger = admin_client.get("/api/ledger").json()["items"][1]
    margin = int(yesterday["atto"]) / ATTO * 2.5 - ledger["total"]
    assert (today["day"], yesterday["margin"]) == (str(now.date()), pytest.approx(margin))

    pages = shown(herd, admin_client)
    assert [where for where, text in pages.items() if "margin" not in text.lower()] == []
    assert f"Yes, +${margin:,.2f}" in pages["/"]
    assert json.loads(pages["/api/statement"])["earnings"]["atto"] == str(market.earned)

    # At the break-even ask, the last day's proofs would have just met its cost.
    found = sales.overview(now)
    proofs = sum(row.proofs for row in Spend.objects.filter(hour__gt=now - timedelta(days=1)))
    would_pay = proofs * found.break_even_ask / ATTO * 2.5
    assert (would_pay, found.ask) == (pytest.approx(found.last_day.cost, rel=1e-6), market.ask)

    truth = Counter()
    for paid in market.payments:
        truth[paid.job.rental] += paid.atto
    rows = admin_client.get("/api/earnings?by=instance").json()["items"]
    estimated = [int(row["atto"]) for row in rows if row["instance_id"] and row["estimate"]]
    assert estimated == pytest.approx(sorted(truth.values(), reverse=True), rel=0.02)

    herd.policy(fil_usd=None)
    assert not {"usd", "cost", "margin"} & set(admin_client.get("/api/earnings").json()["items"][0])
    pages = shown(herd, admin_client)
    assert [where for where, text in pages.items() if "margin" in text.lower()] == ["/", "statement"]  # how to see it


def test_a_cluster_that_does_not_sell_sees_none_of_it_and_one_running_cost(three, admin_client):
    three.policy(fil_usd=2.5)
    three.run(minutes=5)
    words = ("margin", "Margin", "Earned", "earned_", "earnings", "FIL", "break", "challenges", "Sales")
    pages = shown(three, admin_client)
    assert [(where, word) for where, text in pages.items() for word in words if word in text] == []
    assert admin_client.get("/api/earnings").json() == {"items": [], "count": 0}
    assert admin_client.get("/api/sales").json() == {"selling": False}

    state, row = three.state, Instance.objects.get(machine=1)
    running = state.running_cost(next(view for view in state.instances if view.key == row.pk))
    machines = admin_client.get("/api/machines?order=cost_per_proof").json()["items"]
    perf = admin_client.get("/api/agent/perf").json()
    for found in (
        *machines,
        *admin_client.get("/api/instances").json()["items"],
        *perf["machines"],
        *perf["instances"],
    ):
        if found["machine_id"] == 1:
            assert (found["cost_per_proof"], found["running_cost"]) == (row.dollars / row.proofs, running)
    assert all(f"${1000 * running:.2f}" in pages[where] for where in ("/", "/machines", "/machines/1", "summary"))


def test_machines_come_cheapest_first_and_those_with_no_proof_last(three, admin_client):
    admin_client.put("/api/machines/9/stance", {"stance": "avoid"}, "application/json")
    three.run(minutes=5)
    found = admin_client.get("/api/machines?order=cost_per_proof").json()["items"]
    assert [machine["machine_id"] for machine in found] == [1, 3, 2, 9]
    assert (found[-1]["cost_per_proof"], found[-1]["running_cost"]) == (None, None)
    assert queries(admin_client, "/api/machines") == queries(admin_client, "/api/machines?limit=1")
    PolicyVersion.objects.create(values={"max_dph": "a lot"}, author="test")
    for path in ("/machines", "/machines/1", "/api/machines", "/api/instances", "/api/statement", "/api/earnings"):
        assert admin_client.get(path).status_code == 200, path


def test_new_payments_set_the_price_in_the_same_pass_and_a_failure_blinds_nothing(make_herd):
    herd = make_herd(cluster=ClusterSettings(market=True), policy={"fil_usd": 2})
    pay(herd, (1, ATTO // 100))
    herd.monitor()
    price = Status.get().sales.price
    assert (price.now, price.source) == (0.02, Source.PAID)
    herd.sim.db.execute("ALTER TABLE proofshare_provider_payments RENAME payment_nonce TO other")
    herd.monitor()
    assert (herd.state.blind, "payments-unread" in herd.alerts) == (False, True)
    herd.sim.db.execute("ALTER TABLE proofshare_provider_payments RENAME other TO payment_nonce")
    herd.monitor()
    assert "payments-unread" not in herd.alerts


def test_days_are_read_from_the_hourly_sums_and_a_day_with_no_sale_is_a_loss(herd, admin_client):
    now = herd.clock.now()
    herd.policy(fil_usd=3)
    Takings.objects.create(hour=now, atto=str(2**70 + 1), payments=1, fil_usd=2)
    instance = Instance.objects.create(phase="gone", phase_since=now, created_at=now)
    Spend.objects.create(instance=instance, hour=now - timedelta(days=1), boot=1.5)
    today, yesterday = admin_client.get("/api/earnings").json()["items"]
    assert (today["fil"], yesterday["margin"], Payment.every.count()) == ("1180.591620717411303425", -1.5, 0)
    assert "No, −$1.50" in admin_client.get("/").text
    assert admin_client.get("/api/earnings?since=2026-02-01&until=2026-01-01").status_code == 422
