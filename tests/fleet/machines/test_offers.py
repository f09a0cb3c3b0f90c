"""Finding the best offers in a market that gives only its cheapest rows, and showing them."""

from dataclasses import replace
from datetime import timedelta

import pytest

import vast
from fleet.machines import offers
from fleet.models import Machine, Record
from fleet.rules import shopping
from fleet.rules.ranking import rank
from sim.listings import Listing
from sim.simulator import Call
from tests.support.listings import machines_of, real_market
from vast.budget import DAILY_ROWS, RESERVE_ROWS

BEST = Listing("RTX 5090", 1, 1200, 32, 512, 64, 1.0, 0.2, 0.004)
SHORT_OF_RAM = replace(BEST, ram_gb=128, dph_base=0.5)
MIDDLING = replace(BEST, ram_gb=256, dph_base=0.9)
FOUR_T4S = Listing("Tesla T4", 4, 750, 16, 512, 64, 0.6, 0.2, 0.004)


def best_found(herd):
    return rank(offers.for_planning(herd.outside), herd.state)[0].offer.machine_id


def rows_asked(herd):
    return sum(call.body["limit"] for call in herd.sim.calls_to(Call.SEARCH))


@pytest.mark.parametrize(
    "crowds",
    [
        [SHORT_OF_RAM],
        [SHORT_OF_RAM, MIDDLING],
        [FOUR_T4S],
        [SHORT_OF_RAM, FOUR_T4S, MIDDLING],
        [SHORT_OF_RAM, FOUR_T4S, replace(FOUR_T4S, gpu="RTX 2080 Ti", dph_base=0.7), MIDDLING],
    ],
    ids=["little RAM", "two sizes", "T4s", "T4s behind small hosts", "two slow models"],
)
def test_no_crowd_of_cheaper_offers_hides_the_best_value(make_herd, crowds):
    herd = make_herd(machines=machines_of([BEST, *70 * crowds]))
    assert best_found(herd) == 1
    assert rows_asked(herd) <= shopping.MOST_ROWS


def test_a_box_with_more_of_a_slow_gpu_is_still_found(make_herd):
    herd = make_herd(machines=machines_of([replace(FOUR_T4S, num_gpus=8, dph_base=0.7), *70 * [FOUR_T4S]]))
    assert best_found(herd) == 1


def test_a_machine_that_has_worked_for_us_is_asked_for_by_id(make_herd):
    herd = make_herd(machines=machines_of([replace(SHORT_OF_RAM, dph_base=0.6), *70 * [SHORT_OF_RAM]]))
    assert best_found(herd) != 1
    Record.objects.create(machine=Machine.objects.create(id=1), gpu_name=BEST.gpu, num_gpus=1)
    Record.objects.update(measured=90)  # A save would take it from the evidence.
    assert 1 in {offer.machine_id for offer in offers.for_planning(herd.outside)}


def test_a_gpu_name_that_would_break_a_query_does_not_stop_the_search(make_herd):
    herd = make_herd(machines=machines_of([BEST, *70 * [replace(FOUR_T4S, gpu='T4"] (', ram_gb=128)]]))
    assert best_found(herd) == 1


def test_a_market_that_fits_in_one_search_gets_one(herd):
    assert len(offers.for_planning(herd.outside)) == 24
    assert len(herd.sim.calls_to(Call.SEARCH)) == 1


@pytest.mark.slow
def test_a_plan_that_searches_all_day_keeps_to_the_quota_and_still_sees_the_best(make_herd):
    herd = make_herd(demand=0, machines=machines_of([BEST, *70 * [SHORT_OF_RAM, FOUR_T4S, MIDDLING]]))
    start = herd.clock.now()
    for cycle in range(288):
        herd.clock.advance(start + timedelta(minutes=5 * cycle) - herd.clock.now())
        assert 1 in {offer.machine_id for offer in offers.for_planning(herd.outside)}, cycle
        if cycle % 24 == 12:
            assert offers.browse(herd.outside, vast.Query.parse("gpu_name=RTX_5090"))[0], cycle
    searches = herd.sim.calls_to(Call.SEARCH)
    assert {call.status for call in searches} == {200}
    assert rows_asked(herd) <= DAILY_ROWS - RESERVE_ROWS
    assert herd.clock.now() - searches[-1].at <= offers.REUSED


def test_with_no_quota_the_plan_takes_no_unverified_offer_that_an_operator_looked_at(make_herd):
    herd = make_herd(machines=machines_of([BEST, replace(BEST, verification="unverified")]))
    assert len(offers.browse(herd.outside, vast.Query.parse("verified=any"))[0]) == 2
    herd.outside.vast.budget.block(herd.clock.now() + timedelta(hours=1), herd.clock.now())
    assert [offer.machine_id for offer in offers.for_planning(herd.outside)] == [1]


def test_the_page_and_the_api_give_each_guess_with_its_basis(make_herd, admin_client):
    make_herd(machines=real_market())
    page, rows = admin_client.get("/offers").text, admin_client.get("/api/offers").json()["offers"]
    assert {row["rate_basis"] for row in rows} == {"limited by RAM", "limited by CPU cores", "limited by the GPU"}
    low, high = rows[0]["likely_rates"]
    assert low < rows[0]["expected_rate"] < high
    assert all(text in page for text in (f"likely {low:.0f} to {high:.0f}", "limited by RAM", "128 vCPUs"))
