from contextlib import suppress
from datetime import timedelta

import pytest

from tests.vast.fakes import NOON, Script, offer_row
from vast import AuthError, Budget, Query, QuotaExceeded, VastError
from vast.budget import DAILY_ROWS, MemoryStore

MIDNIGHT = NOON.replace(hour=0)


def search(script, text="", **options):
    return [offer.id for offer in script.client.search(Query.parse(text), disk_gb=250, **options)]


def test_a_search_sends_the_four_defaults_and_prices_the_disk():
    script = Script({"offers": []})
    search(script, "dph<0.6")
    assert script.body == {
        **{"verified": {"eq": True}, "external": {"eq": False}, "rentable": {"eq": True}, "rented": {"eq": False}},
        **{"type": "on-demand", "order": [["dph_total", "asc"]], "limit": 64, "allocated_storage": 250},
        "dph_total": {"lt": 0.6},
    }


@pytest.mark.parametrize("text", ["verified=any", "verified=false", "verification=unverified"])
def test_a_query_can_lift_a_default(text):
    script = Script({"offers": [offer_row(verification="unverified")]})
    assert search(script, text) == [1]
    assert script.body.get("verified") != {"eq": True}


def test_rows_are_checked_again_freed_of_repeats_and_sorted():
    good = [offer_row(1), offer_row(2, dph_total=0.3), offer_row(1)]
    unfit = [offer_row(3, dph_total=0.7), offer_row(4, verification="deverified"), offer_row(5, disk_space=100)]
    malformed = [None, "x", offer_row(None), *(offer_row(6, dph_total=bad) for bad in (None, "nan", -1, 0, True))]
    assert search(Script({"offers": unfit + malformed + good}), "dph<0.6") == [2, 1]


def test_offers_without_the_sort_field_come_last():
    script = Script({"offers": [offer_row(1), offer_row(2, dlperf=9), offer_row(3, dlperf=80)]})
    assert search(script, order="dlperf-,dph") == [3, 2, 1]


def test_a_reply_without_a_list_is_not_an_empty_market():
    with pytest.raises(VastError, match="no list of offers"):
        search(Script({"offers": offer_row()}))


@pytest.mark.parametrize(("returned", "counted"), [(2, 10), (30, 30)])
def test_the_larger_of_rows_asked_and_returned_is_counted(returned, counted):
    script = Script({"offers": [offer_row(n + 1) for n in range(returned)]})
    assert len(search(script, limit=10)) == min(returned, 10)
    assert script.client.budget.usage(NOON).rows == counted


def test_a_refused_search_costs_no_rows():
    script = Script((401, {"error": "auth_error"}))
    with pytest.raises(AuthError):
        search(script)
    assert script.client.budget.usage(NOON).rows == 0


def test_a_spent_quota_stops_searches_in_every_process_until_it_is_renewed():
    store = MemoryStore()
    first = Script((429, {"error": "search_quota_exceeded", "retry_after": 43200}), budget=Budget(store))
    second = Script({"offers": [offer_row()]}, budget=Budget(store))
    for script in (first, second):
        with pytest.raises(QuotaExceeded) as caught:
            search(script, urgent=True)
        assert caught.value.retry_at == NOON + timedelta(hours=12)
    assert (len(first.requests), len(second.requests)) == (1, 0)
    second.clock.sleep(43200)
    assert search(second) == [1]


def test_a_search_each_cycle_and_small_lookups_fit_day_after_day():
    budget = Budget()
    for minute in range(0, 2 * 1440, 5):
        now = MIDNIGHT + timedelta(minutes=minute)
        budget.take(64, now)
        budget.take(3, now)
    assert budget.usage(now).rows == 288 * 67


@pytest.mark.parametrize("urgent", [False, True])
def test_a_greedy_caller_stays_within_the_quota_and_is_served_every_hour(urgent):
    budget, served = Budget(), []
    for minute in range(1440):
        with suppress(QuotaExceeded):
            budget.take(64, MIDNIGHT + timedelta(minutes=minute), urgent=urgent)
            served.append(minute // 60)
    assert DAILY_ROWS * 0.95 < len(served) * 64 <= DAILY_ROWS
    assert set(served) == set(range(24))


def test_the_reserve_is_for_urgent_searches_and_others_are_told_when_to_return():
    budget = Budget()
    budget.take(1000, MIDNIGHT)
    with pytest.raises(QuotaExceeded, match="rationed") as caught:
        budget.take(64, MIDNIGHT)
    with pytest.raises(QuotaExceeded):
        budget.take(64, caught.value.retry_at - timedelta(seconds=1))
    budget.take(64, caught.value.retry_at)
    budget.take(64, caught.value.retry_at, urgent=True)
    assert budget.usage(NOON).rows == 1128
