"""The ledger agrees with Vast.ai, no charge row moves the budget, and a statement closes."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.models import Sum

import vast
from agent.models import Cycle
from fleet.models import Instance, Record, Spend, Status
from fleet.money import account_credit, ledger, ledger_sums, ledger_totals, statements
from fleet.operator.periods import Period
from sim.clock import ManualClock
from sim.simulator import VastSettings, WorldSettings


def booked():
    return Spend.objects.aggregate(all=Sum(ledger.TOTAL))["all"]


def later(herd, hours=1):
    herd.sim.advance(hours=hours)
    herd.monitor()


def bend(herd, monkeypatch, change):
    """Pass each of Vast.ai's charge rows through `change`."""
    real = herd.outside.vast.charges
    monkeypatch.setattr(herd.outside.vast, "charges", lambda *span: list(filter(None, map(change, real(*span)))))


def plus(**extra):
    def change(row):
        items = {kind: getattr(row, kind) + dollars for kind, dollars in extra.items()}
        return replace(row, amount=row.amount + sum(extra.values()), **items)

    return change


@pytest.fixture
def small(make_herd):
    herd = make_herd(demand=100, policy={"target_rate": 100})
    herd.run(hours=4, every=60)
    assert Instance.objects.exclude(live_at=None).exists()
    return herd


@pytest.mark.slow
def test_after_a_week_the_ledger_matches_the_bill_and_both_months_close(make_herd, admin_client):
    clock = ManualClock(datetime(2026, 3, 28, 0, 20, tzinfo=UTC))
    herd = make_herd(demand="batches", machines=[], clock=clock, settings=WorldSettings())
    herd.sim.add_foreign_instance(dph=0.40)
    herd.run(hours=48, every=120)
    herd.sim.top_up(500)
    herd.sim.advance(minutes=1)
    Cycle.objects.create(started_at=clock.now(), cost=1.25)
    herd.run(hours=40, every=120)
    herd.sim.vast_stops(Instance.objects.ours().present().exclude(vast_id=None).first().vast_id)
    herd.sim.advance(hours=14)  # down, over the month's end
    herd.run(hours=64, every=120)
    later(herd, hours=2)

    print(f"ledger ${booked():.3f}, bill ${herd.sim.bill:.3f}")
    assert herd.sim.bill > 200
    assert booked() == pytest.approx(herd.sim.bill, rel=0.01)
    for model in (Instance, Record):
        assert model.objects.aggregate(all=Sum("dollars"))["all"] == pytest.approx(booked())
    for by in ("day", "machine", "instance"):
        rows = admin_client.get(f"/api/ledger?by={by}&limit=1000").json()["items"]
        assert sum(row["total"] for row in rows) == pytest.approx(booked())
        for row in rows:
            assert min(row[part] for part in ledger_totals.PARTS) >= 0
            assert sum(row[part] for part in ledger_totals.PARTS) == pytest.approx(row["total"])
    page = admin_client.get("/api/ledger?since=2026-03-29&until=2026-03-31&limit=2").json()
    assert (page["count"], [row["day"] for row in page["items"]]) == (3, ["2026-03-31", "2026-03-30"])

    march, april = (admin_client.get(f"/api/statement?month={month}").json() for month in ("2026-3", ""))
    assert (march["top_ups"], march["model_cost"], april["top_ups"], april["model_cost"]) == (500, 1.25, 0, 0)
    assert "from 2026-03-28 02:20 UTC, when the records begin" in march["note"]
    assert march["closing_credit"] == april["opening_credit"]
    assert april["closing_credit"] == pytest.approx(herd.sim.account.credit, abs=0.02)
    assert march["other_instances"] + april["other_instances"] == pytest.approx(0.40 * 166, abs=0.1)
    for month in (march, april):
        assert min(month["ours"].values()) > 0
        assert abs(month["unexplained"]) < month["our_total"] / 200


@pytest.mark.parametrize("daily", [False, True])
def test_charges_give_the_same_total_by_instance_or_by_day(make_herd, daily):
    clock = ManualClock(datetime(2026, 3, 28, 20, tzinfo=UTC))
    herd = make_herd(demand=100, policy={"target_rate": 100}, clock=clock, vast=VastSettings(daily_charges=daily))
    herd.run(hours=4, every=60)
    herd.run(hours=60, every=720)
    found = herd.outside.vast.charges(herd.sim.start, clock.now())
    assert len(found) == Instance.objects.count()
    totals = [sum(row.amount for row in found), sum(row.gpu + row.disk + row.bandwidth for row in found), booked()]
    assert totals == pytest.approx([herd.sim.bill] * 3, abs=0.05)
    assert "charges" not in herd.alerts


@pytest.mark.parametrize(
    "change",
    [
        lambda row: None,
        lambda row: replace(row, amount=0, gpu=0, disk=0, bandwidth=0),
        lambda row: replace(row, amount=0.002, gpu=0.001, disk=0.001, bandwidth=0),
        lambda row: replace(row, gpu=0, disk=0, bandwidth=0, amount=row.amount + 2),
        plus(gpu=182_000),
        plus(bandwidth=182_000),
    ],
    ids=["missing", "zero", "tiny", "no items", "absurd rent", "absurd traffic"],
)
def test_a_bad_charge_row_changes_nothing_and_raises_an_alert(small, monkeypatch, change):
    bend(small, monkeypatch, change)
    later(small, hours=4)
    assert [booked(), small.state.spent_24h] == pytest.approx([small.sim.bill] * 2, rel=0.01)
    assert "charges" in small.alerts
    monkeypatch.undo()
    later(small)
    assert "charges" not in small.alerts


@pytest.mark.parametrize("extra", [{"gpu": 9}, {"gpu": -9}, {"bandwidth": 4}])
def test_a_correction_for_old_spend_is_booked_once_and_leaves_the_budget_alone(small, monkeypatch, extra):
    bend(small, monkeypatch, plus(**extra))
    later(small, hours=48)
    later(small)
    instances = Instance.objects.all()
    assert booked() == pytest.approx(small.sim.bill + sum(extra.values()) * len(instances), abs=0.05)
    assert small.state.spent_24h == pytest.approx(24 * sum(row.dph for row in instances), abs=0.05)


def test_the_download_estimate_gives_way_and_is_not_booked_again(small, monkeypatch):
    bend(small, monkeypatch, plus(bandwidth=-0.2))
    for _ in range(3):
        later(small)
    later(small, hours=0.1)
    assert [row.bandwidth_dollars for row in Instance.objects.all()] == pytest.approx([0.3] * Instance.objects.count())


def test_unbilled_loading_comes_off_the_boot(make_herd, monkeypatch):
    herd = make_herd(demand=100, policy={"target_rate": 100})
    bend(herd, monkeypatch, plus(gpu=-0.1))
    herd.run(hours=2, every=60)
    for row in ledger_sums.table("instance", Period()):
        assert row.boot == pytest.approx(0.42 - 0.1, abs=0.01)
    assert booked() == pytest.approx(herd.sim.bill - 0.1 * Instance.objects.count(), abs=0.02)


def test_a_stuck_charge_row_takes_back_nothing(small, monkeypatch):
    later(small)
    stuck = small.outside.vast.charges(small.sim.start, small.clock.now())
    monkeypatch.setattr(small.outside.vast, "charges", lambda *span: stuck)
    later(small, hours=4)
    assert booked() == pytest.approx(small.sim.bill, abs=0.05)
    assert "not believed" in small.alerts["charges"].text


def test_an_adopted_instance_counts_only_from_its_adoption(make_herd):
    herd = make_herd(demand=0, policy={"paused": True})
    vast_id = herd.sim.add_foreign_instance(dph=0.40)
    herd.sim.world.rentals[vast_id].download_usd = 0.5
    herd.monitor()
    later(herd, hours=30)
    Instance.objects.filter(vast_id=vast_id).update(ours=True, pinned=True, billed_to=herd.clock.now())
    later(herd)
    later(herd)
    found = statements.of(None, herd.clock.now())
    assert (found.our_total, found.other_instances, found.unexplained) == pytest.approx((0.8, 12, 0), abs=0.02)


def test_the_credit_warns_then_is_critical_counting_other_instances(make_herd):
    herd = make_herd(demand=0)
    herd.sim.add_foreign_instance(dph=1)
    for credit, severity in [(96, None), (48, "warning"), (6, "critical"), (0, "critical"), (500, None)]:
        herd.sim.advance(minutes=6)
        herd.sim.set_credit(credit)
        herd.monitor()
        assert getattr(herd.alerts.get("credit"), "severity", None) == severity
        if credit < 100:
            assert account_credit.days_left(herd.clock.now()) == pytest.approx(credit / 24, abs=0.01)


@pytest.mark.parametrize("call", ["credit", "charges", "top_ups"])
def test_a_failing_billing_call_breaks_no_pass(small, monkeypatch, call):
    def refuse(*span):
        raise vast.VastError("No.")

    monkeypatch.setattr(small.outside.vast, call, refuse)
    later(small, hours=4)
    assert small.clock.now() - Status.get().reconciled_at >= timedelta(hours=4)
    assert "billing-unread" in small.alerts
    assert booked() == pytest.approx(small.sim.bill, rel=0.01)


def test_the_command_names_what_is_unexplained_and_refuses_a_bad_month(make_herd, admin_client):
    herd = make_herd(demand=0)
    herd.monitor()
    herd.sim.set_credit(9993)
    later(herd)
    text, as_json = StringIO(), StringIO()
    call_command("statement", stdout=text)
    call_command("statement", "--json", stdout=as_json)
    assert "Unexplained -7.00 Closing credit 9,993.00" in " ".join(text.getvalue().split())
    assert json.loads(as_json.getvalue())["unexplained"] == 7
    for month, status, words in [("2026-13", 422, "not a month"), ("2001-01", 404, "no statement")]:
        with pytest.raises(CommandError, match=words):
            call_command("statement", month)
        assert admin_client.get(f"/api/statement?month={month}").status_code == status
    for query in ("by=colour", "since=soon", "since=2026-02-02&until=2026-02-01"):
        assert admin_client.get(f"/api/ledger?{query}").status_code == 422
