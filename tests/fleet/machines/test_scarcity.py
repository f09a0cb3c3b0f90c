import math

import pytest
from django.utils.html import escape

import vast
from fleet.machines import offers, scarcity
from fleet.rules.policy import DEFAULT_FILTER
from fleet.upgrades import FIRST_FILTER
from proofherd import doctor
from sim.simulator import Call, Fail
from tests.support.listings import real_market

WHY = "Of 34 sampled offers that could prove, dph<=0.9 removes 30, cpu_ram>=240 removes 14, "


@pytest.fixture
def starved(make_herd):
    herd = make_herd(machines=real_market(), policy={"offer_filter": FIRST_FILTER})
    herd.sim.advance(hours=1)
    return herd


def explain(herd, text=FIRST_FILTER, found=0):
    return scarcity.explain(herd.outside, vast.Query.parse(text), found)


def test_the_page_the_api_the_alert_and_doctor_name_the_conditions_from_one_sample(starved, admin_client):
    starved.cycle()
    assert WHY in starved.alerts["obstacle"].text
    assert escape(WHY) in admin_client.get("/offers").text
    assert WHY in admin_client.get("/api/offers").json()["warnings"][0]
    assert any(WHY in finding.text for finding in doctor.examine())
    assert sum("dph_total" not in call.body for call in starved.sim.calls_to(Call.SEARCH)) == 1


def test_it_names_the_condition_that_is_best_dropped(starved):
    assert explain(starved, "dph<0.5 num_gpus>=4").endswith("which leaves 0. Dropping dph<0.5 would leave 10.")


def test_enough_offers_need_no_sample(starved):
    assert explain(starved, found=scarcity.FEW) == ""
    assert not starved.sim.calls


def test_when_little_can_prove_the_default_filter_is_tried_on_offers_of_any_size(make_herd):
    herd = make_herd(machines=real_market()[33:40])
    assert explain(herd, DEFAULT_FILTER, found=1) == (
        "Of 7 sampled offers of any size, cpu_cores_effective>=16 removes 6, cpu_ram>=120 removes 6, which leaves 1."
    )


def test_a_disk_that_no_host_has_is_named(starved):
    starved.policy(disk_gb=5000)
    assert "5000 GB of disk (disk_gb)" in explain(starved)


def test_a_small_market_that_all_passes_is_not_blamed_on_the_filter(make_herd):
    assert explain(make_herd(machines=real_market()[:3]), "num_gpus=1", found=3) == ""


def test_a_sample_outlasts_other_searches_and_an_outage_and_is_then_renewed(starved):
    first = explain(starved)
    starved.sim.advance(hours=5)
    offers.for_planning(starved.outside)
    assert (explain(starved), len(starved.sim.calls)) == (first, 2)
    starved.sim.advance(hours=2)
    starved.sim.take_machine(34)
    starved.sim.fail_next(Call.SEARCH, Fail.NARROW_SCOPE, math.inf)
    assert explain(starved) == first
    starved.sim.stop_failing()
    assert explain(starved).startswith("Of 33 ")


def test_it_leaves_the_last_of_the_quota_to_the_plan(starved):
    starved.outside.vast.budget.adjust(1400, starved.clock.now())
    assert (explain(starved), starved.sim.calls) == ("", [])
    assert offers.for_planning(starved.outside) == []
