import math

import pytest

from sim.simulator import Call, Fail, Machine, VastSettings
from tests.proofherd.doctor.conftest import says


@pytest.mark.parametrize(
    ("how", "status", "mend"), [(Fail.NARROW_SCOPE, "failed", "scope misc"), (Fail.QUOTA, "warning", "quota")]
)
def test_a_search_that_is_refused_fails_unless_it_is_only_the_quota(sound, how, status, mend):
    sound.sim.fail_next(Call.SEARCH, how, math.inf)
    says("Search", status, mend)


def test_it_leaves_the_last_of_the_quota_to_the_plan(sound):
    sound.outside.vast.budget.adjust(19_400, sound.clock.now())
    says("Search", "warning", "kept for the plan")
    assert not sound.sim.calls_to(Call.SEARCH)


@pytest.mark.parametrize(
    ("edit", "subject", "status", "phrase"),
    [
        (lambda row: row.pop("dph_total"), "Search", "failed", "No row has"),
        (lambda row: row["machine_id"] == 5 and row.pop("num_gpus"), "Offers", "warning", "1 row"),
        (lambda row: row.update(cpu_ram=257), "Offers", "warning", "cpu_ram (MB)"),
        (lambda row: row.update(inet_down_cost=3.2), "Offers", "warning", "inet_down_cost ($/GB)"),
        (lambda row: row.update(end_date=row["end_date"] * 1000), "Offers", "warning", "end_date (Unix seconds)"),
        (lambda row: row.update(gpu_name="RTX_4090\x1b[2J"), "Offers", "warning", "underscores (RTX_4090 [2J)"),
        (lambda row: row.update(dph_total=row["dph_base"]), "Prices", "warning", "dph_total is not"),
        (lambda row: row.update(verification="unverified"), "Filter", "warning", "fail verified=true"),
        (lambda row: row.update(cuda_max_good=12.2), "Filter", "warning", "fail cuda_vers>=13.0"),
        (lambda row: row.pop("cpu_cores_effective"), "Filter", "warning", "No row shows cpu_cores"),
    ],
)
def test_rows_that_are_not_as_assumed_are_named(sound, bend, edit, subject, status, phrase):
    bend("search", lambda body: [edit(row) for row in {id(row): row for row in body["offers"]}.values()])
    says(subject, status, phrase)


def test_a_filter_that_leaves_nothing_gets_a_warning_but_one_that_omits_the_disk_is_no_surprise(make_sound):
    herd = make_sound(machines=[Machine(1, price=0.4), Machine(2, price=0.5)], policy={"offer_filter": "dph<0.45"})
    says("Filter", "ok", "1 offer can")
    herd.policy(offer_filter="dph<0.35")
    says("Filter", "warning", "with the disk priced in")
    herd.policy(offer_filter="dph<0.1")
    says("Search", "warning", "Loosen")


def test_a_market_that_finds_no_offer_by_its_id_gets_a_warning(sound, bend):
    key = "ask_contract_id"
    bend("search", request=lambda args: {"body": args.body | {key: {"eq": 0}}} if key in args.body else {})
    says("Look-up", "warning", "not found again")


@pytest.mark.parametrize(("cap", "status", "phrase"), [(8, "warning", "more match"), (64, "ok", "the 64 rows")])
def test_the_row_cap_is_measured_with_at_most_66_rows(make_sound, cap, status, phrase):
    herd = make_sound(machines=[Machine(id) for id in range(1, 71)], vast=VastSettings(row_cap=cap))
    says("Row cap", status, phrase)
    assert sum(call.body["limit"] for call in herd.sim.calls_to(Call.SEARCH)) <= 66


def test_a_limit_that_is_ignored_gets_a_warning(make_sound, bend):
    make_sound(machines=[Machine(id) for id in range(1, 71)], vast=VastSettings(row_cap=512))
    bend("search", request=lambda args: {"body": args.body | {"limit": None}})
    says("Row cap", "warning", "71 rows for a limit of 64")
