import json
from datetime import UTC, date, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from playwright.sync_api import expect

from curio.types import ATTO
from fleet.models import Action, Balance, MarketWork, Record, Takings, change_policy
from fleet.money.ledger_totals import PARTS
from tests.fleet.readouts.conftest import FORMULA, NOW, follow_csv, rental, sheet, spend
from tests.support.browser import assert_usable
from tests.support.pages import queries

FIRST = datetime(2026, 3, 27, tzinfo=UTC)
LEDGER = "/admin/fleet/spend/"


@pytest.fixture
def pair(viewer):
    """For four UTC days, machine 1 costs $1 an hour and machine 2 costs $2."""
    cheap, dear = rental(101, 1, label=FORMULA), rental(102, 2)
    spend(cheap, FIRST, 96, work=0.75, busy=0.5, disk=0.25, proofs=10)
    spend(dear, FIRST, 96, boot=1.5, bandwidth=0.5)
    return cheap, dear


def sell(instance):
    """The cluster earns $5 an hour, and this instance does a half of its market work."""
    change_policy({"fil_usd": 2.5}, "ada")
    hours = (FIRST + timedelta(hours=n) for n in range(96))
    Takings.objects.bulk_create(Takings(hour=hour, atto=str(2 * ATTO), payments=1) for hour in hours)
    days = [date(2026, 3, day) for day in range(27, 31)]
    MarketWork.objects.bulk_create(MarketWork(day=day, instance=by, units=5) for day in days for by in (instance, None))


def totals(rows, key):
    return {str(row[key]): float(row["total"]) for row in rows}


@pytest.mark.parametrize("path", ["/costs", LEDGER])
def test_pages_open_on_yesterday_by_machine_in_the_operators_zone(pair, viewer, path):
    page = viewer.get(path)
    for words in ("Sunday 29 March 2026", "$69.00", "$46.00", "$23.00", "$100.00", "had 23 hours", "Europe/Berlin"):
        assert words in page.text, words
    assert "Margin" not in page.text
    assert totals(follow_csv(viewer, page), "machine_id") == {"2": 46, "1": 23}

    days = viewer.get(path, {"since": "2026-03-28", "by": " Day"})
    expected = {"2026-03-31": 6, "2026-03-30": 72, "2026-03-29": 69, "2026-03-28": 72}
    assert totals(follow_csv(viewer, days), "day") == expected
    everything = follow_csv(viewer, viewer.get(path, {"since": "", "by": "instance"}))
    assert [(row["total"], row["label"]) for row in everything] == [("192.0", pair[1].label), ("96.0", f"'{FORMULA}")]
    assert "Nothing was spent" in viewer.get(path, {"until": "2020-01-01"}).text
    for query, reason in (
        ({"since": "<b>soon"}, "&lt;b&gt;soon&#x27; is not a day"),
        ({"since": "today", "until": "yesterday"}, "is after until"),
        ({"by": "colour"}, "grouped by day, machine or instance"),
    ):
        assert reason in viewer.get(path, query).text


def test_the_api_stays_in_utc_unless_it_is_given_a_zone(pair, viewer):
    def ask(**query):
        return viewer.get("/api/ledger", {"by": "machine", "since": "yesterday", "until": "yesterday", **query})

    assert totals(ask().json()["items"], "machine_id") == {"2": 48, "1": 24}
    in_berlin = ask(tz="europe/berlin", limit=1).json()
    assert (totals(in_berlin["items"], "machine_id"), in_berlin["count"]) == ({"2": 46}, 2)
    parts = {"boot": 34.5, "proving": 11.5, "idle": 5.75, "disk": 5.75, "bandwidth": 11.5}
    assert in_berlin["total"] == {**parts, "total": 69, "proofs": 230}
    refused = ask(tz="Berlin")
    assert (refused.status_code, "did you mean Europe/Berlin" in refused.text) == (422, True)


def test_in_a_half_hour_zone_an_hour_counts_whole_in_the_day_in_which_it_starts(viewer):
    change_policy({"time_zone": "Asia/Kolkata"}, "ada")
    row = rental(101, 1)
    for hour, dollars in ((18, 1), (19, 2)):  # They start at 23:30 and 00:30 there.
        spend(row, datetime(2026, 3, 28, hour, tzinfo=UTC), 1, work=dollars)
    days = viewer.get("/api/ledger?tz=Asia/Kolkata").json()["items"]
    assert totals(days, "day") == {"2026-03-29": 2, "2026-03-28": 1}
    page = viewer.get("/costs")
    assert totals(follow_csv(viewer, page), "machine_id") == {"1": 2}
    assert "the hour that spans midnight" in page.text


def test_a_seller_sees_the_margin_of_the_same_hours(pair, viewer):
    sell(pair[0])
    for path in ("/costs", LEDGER):
        page = viewer.get(path)
        for figure in ("$115.00", "+$46.00", "+$34.50", "−$46.00"):
            assert figure in page.text, figure
    margins = {row["machine_id"]: row["margin"] for row in follow_csv(viewer, page, "Earnings as CSV")}
    assert margins == {"": "57.5", "1": "34.5", "2": "-46.0"}
    day = viewer.get("/api/earnings?since=yesterday&until=yesterday&tz=Europe/Berlin").json()["items"]
    assert [(row["day"], row["fil"], row["margin"]) for row in day] == [("2026-03-29", "46", 46)]
    second = viewer.get("/api/earnings?by=instance&offset=1&limit=1").json()
    assert ([(row["instance_id"], row["usd"]) for row in second["items"]], second["count"]) == ([(101, 240)], 3)


def test_a_machine_earns_nothing_in_a_local_day_from_work_that_it_did_outside_it(viewer):
    early, late, day = rental(101, 1), rental(102, 2), datetime(2026, 3, 29, tzinfo=UTC)
    for instance, first_hour in ((early, 20), (late, 22)):  # Berlin's day ends at 22:00 UTC.
        spend(instance, day + timedelta(hours=first_hour), 2, work=1, proofs=10)
        MarketWork.objects.create(day=day.date(), instance=instance, units=20)
    hours = (day + timedelta(hours=hour) for hour in range(20, 24))
    Takings.objects.bulk_create(Takings(hour=hour, atto=str(ATTO), payments=10) for hour in hours)

    def earned(day, tz):
        rows = viewer.get("/api/earnings", {"by": "machine", "since": day, "until": day, "tz": tz}).json()["items"]
        return {row["machine_id"]: row["fil"] for row in rows if row["fil"] != "0"}

    assert [earned(day, "Europe/Berlin") for day in ("yesterday", "today")] == [{1: "2"}, {2: "2"}]
    assert earned("yesterday", "UTC") == {1: "2", 2: "2"}


def test_the_admin_lists_totals_and_exports_the_hours_behind_a_sum(pair, viewer):
    yesterday = {"since": "yesterday", "until": "yesterday"}
    for query, count, total in (
        ({"by": "hour"}, 192, "$288.00"),
        ({"by": "hour", **yesterday}, 46, "$69.00"),
        ({"instance_id": "#102"}, 96, "$192.00"),
        ({"q": "instance 101"}, 96, "$96.00"),
        ({"machine_id": 1, **yesterday}, 23, "$23.00"),
    ):
        page = viewer.get(LEDGER, query)
        assert f"Total of all {count} rows: <strong>{total}" in page.text
        assert len(hours := follow_csv(viewer, page)) == count
    parts = {"boot": "0.0", "proving": "0.5", "idle": "0.25", "disk": "0.25", "bandwidth": "0.0", "total": "1.0"}
    names = {"hour": "2026-03-29T23:00:00+02:00", "instance_id": "101", "machine_id": "1"}
    assert hours[0] == {**names, **parts, "proofs": "10"}
    assert "is not a time" in viewer.get(f"{LEDGER}export.csv?since=soon&by=hour", follow=True).text
    assert "Nothing was downloaded" in viewer.get(f"{LEDGER}export.csv?colour=red", follow=True).text
    viewer.logout()
    assert viewer.get(f"{LEDGER}export.csv").status_code == viewer.get("/costs").status_code == 302


def test_a_statement_is_in_utc_unless_it_is_given_a_zone(viewer):
    def statement(*arguments):
        call_command("statement", "2026-02", "--json", *arguments, stdout=(out := StringIO()))
        return json.loads(out.getvalue())

    row, midnight = rental(101, 1), datetime(2026, 3, 1, tzinfo=UTC)
    for hours, credit in ((-3, 100), (-1, 98), (0, 97)):
        at = midnight + timedelta(hours=hours)
        Balance.objects.create(at=at, credit=credit, others=0, booked=dict.fromkeys(PARTS, 0))
    spend(row, midnight - timedelta(hours=3), 3, work=1)
    assert (statement()["closing_credit"], statement()["unexplained"], "tz" in statement()) == (97, 0, False)
    local = statement("--tz", "Europe/Berlin")
    assert (local["closing_credit"], local["unexplained"], local["until"]) == (98, 0, "2026-03-01T00:00:00+01:00")
    assert viewer.get("/api/statement?month=2026-02&tz=Europe/Berlin").json() == local
    with pytest.raises(CommandError, match="not a time zone"):
        statement("--tz", "Mars")


def test_queries_do_not_grow_with_rows(pair, viewer):
    sell(pair[0])
    groups = [
        f"{path}?since=2026-03-28&by={by}" for path in ("/costs", LEDGER) for by in ("day", "machine", "instance")
    ]
    pages = [*groups, f"{LEDGER}?by=hour", "/api/earnings?by=instance", "/machines?order=cost_per_proof"]
    Record.objects.create(machine_id=1, gpu_name="RTX 4090", num_gpus=1)
    few = [queries(viewer, page) for page in pages]
    for n in range(3, 9):
        spend(row := rental(100 + n, n), FIRST, 24 * n, work=1)
        MarketWork.objects.create(day=date(2026, 3, 29), instance=row, units=n)
        Record.objects.create(machine_id=n, gpu_name="RTX 4090", num_gpus=1)
    assert [queries(viewer, page) for page in pages] == few
    assert len(sheet(viewer.get("/api/ledger.csv?by=machine"))) == 8


def test_an_operator_asks_about_the_past_in_a_browser(pair, visit, page):
    sell(pair[0])
    for row, dollars in zip(pair, (96, 192), strict=True):
        Record.objects.create(machine=row.machine, gpu_name="RTX 4090", num_gpus=1, proofs=960, dollars=dollars)
        at = NOW - timedelta(hours=dollars // 8)
        Action.objects.create(kind="stop", outcome="done", vast_id=row.vast_id, created_at=at, updated_at=at)
    visit("/costs")
    expect(page.locator("#costs tfoot")).to_contain_text("$69.00")
    assert_usable(page)
    page.get_by_label("First day").fill("2026-03-28")
    page.get_by_role("combobox").select_option("day")
    page.get_by_role("button", name="Show").click()
    page.get_by_role("link", name="28 Mar 2026").click()
    expect(page.locator("#costs tbody td:nth-child(2)")).to_have_text(["$48.00", "$24.00"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 3

    visit("/machines")
    for costs in (["$100.00", "$200.00"], ["$200.00", "$100.00"]):
        page.get_by_role("link", name="Cost per").click()
        expect(page.locator("tbody .num strong")).to_have_text(costs)

    visit("/activity/actions")
    page.get_by_role("link", name="Last night").click()
    expect(page.locator(".feed strong")).to_have_text(["Stop instance 101"])
    page.get_by_label("Instance id").fill("102")
    page.get_by_label("From").fill("")
    page.keyboard.press("Enter")
    expect(page.locator(".feed strong")).to_have_text(["Stop instance 102"])
    assert_usable(page)
