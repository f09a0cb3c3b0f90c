import json

import httpx
import pytest

import vast
from sim.failures import ONLY_FOR
from sim.listings import Listing
from sim.simulator import Call, Fail, Machine, VastSettings
from sim.world import World

LIST = "/api/v1/instances/"
DEFAULT_FILTER = "disk_space>=250 dph<=0.9 gpu_ram>12.5 cpu_ram>=240 cpu_cores>25 inet_down>100 cuda_vers>=13.0"
RENTS_ANYWAY = {
    *(Fail.DONE_THEN_TIMEOUT, Fail.DONE_THEN_SERVER_ERROR, Fail.DONE_THEN_SUCCESS_FALSE),
    Fail.SUCCESS_FALSE_WITH_CONTRACT,
}
CREATE_FAILURES = set(Fail).difference(*ONLY_FOR.values()) | ONLY_FOR[Call.CREATE]


def test_the_world_gives_the_same_results_through_http_as_directly(make_rig):
    rig, world = make_rig(seed=5, machines=None, demand="steady"), World(5)
    pairs = [(rig.rent(m.id), world.create(m.id)) for m in world.offers()[:12]]
    for hour in range(36):
        rig.advance(hours=1)
        for _ in range(12):
            world.step()
        id, rental = pairs[hour % 12]
        if 12 <= hour < 24 and world.is_live(rental):
            rig.set_state(id, "stopped")
            world.stop(rental)
        elif hour >= 24 and not world.start(rental):
            rig.destroy(id)
            world.destroy(rental)
        elif hour >= 24:
            rig.set_state(id, "running")
    assert world.served > 5000
    assert (rig.world.served, rig.world.lost, rig.world.waited_hours) == (world.served, world.lost, world.waited_hours)
    assert rig.bill == pytest.approx(world.spent())


def test_our_client_finds_offers_with_the_default_filter_at_the_worlds_prices(make_rig):
    rig = make_rig(machines=None, vast=VastSettings(row_cap=512))
    client = vast.Client(rig.api_key, rig.url, clock=rig.clock, transport=rig.transport())
    offers = client.search(vast.Query.parse(DEFAULT_FILTER), disk_gb=250, limit=200)
    assert {o.machine_id: o.dph for o in offers} == {m.id: m.price for m in rig.world.offers()}
    assert (offers[0].disk_dph, offers[0].download_per_gb * 160) == pytest.approx((0.06, 0.50))


def test_a_path_without_its_slash_does_nothing(rig):
    id = rig.rent(1)
    assert rig.http.delete(f"/api/v0/instances/{id}").status_code == 308
    assert list(rig.rented) == [id]


@pytest.mark.parametrize(("key", "status"), [("Bearer wrong", 404), ("", 403)])
def test_a_wrong_or_missing_key_is_refused(rig, key, status):
    reply = rig.http.get(LIST, headers={"Authorization": key})
    assert (reply.status_code, reply.json()["error"]) == (status, "auth_error")


def test_the_list_has_pages_of_25_and_the_old_one_is_gone(rig):
    ids = [rig.rent(n) for n in range(1, 31)]
    first = rig.http.get(LIST, params={"limit": 100}).json()
    rig.destroy(ids[0])
    second = rig.http.get(LIST, params={"after_token": first["next_token"]}).json()
    assert [row["id"] for row in first["instances"] + second["instances"]] == ids
    assert (first["instances_found"], second["next_token"]) == (25, None)
    assert rig.http.get(LIST, params={"after_token": "nonsense"}).json()["error"] == "invalid_token"
    assert rig.http.get("/api/v0/instances/").status_code == 410
    rig.fail_next(Call.LIST, Fail.PAGE_2)
    pages = [rig.http.get(LIST, params=params) for params in ({}, {"after_token": first["next_token"]})]
    assert [page.status_code for page in pages] == [200, 502]


def test_calls_are_paced_by_the_simulated_clock(make_rig):
    rig = make_rig(vast=VastSettings())
    rig.rent(1)
    rig.clock.sleep(4)
    assert rig.create(2).status_code == 429
    rig.clock.sleep(0.5)
    assert rig.create(2).status_code == 200
    assert [rig.search().status_code for _ in range(11)] == [200] * 10 + [429]


def test_search_is_capped_repeats_an_id_and_has_a_daily_quota(make_rig):
    rig = make_rig(machines=None, vast=VastSettings(daily_rows=100))
    ids = [row["id"] for row in rig.search(limit=500).json()["offers"]]
    assert (len(ids), len(set(ids))) == (64, 63)
    rig.search()
    refused = rig.search()
    assert (refused.json()["error"], refused.headers["retry-after"]) == ("search_quota_exceeded", "86400")
    rig.advance(hours=24)
    assert rig.search().status_code == 200


def test_search_takes_numbers_as_strings_and_refuses_bare_values(make_rig):
    rig = make_rig(machines=[Machine(1, price=0.3), Machine(2, price=0.8)])
    assert [row["machine_id"] for row in rig.search(dph_total={"lt": "0.6"}).json()["offers"]] == [1]
    assert rig.search(gpu_name={"eq": "RTX_4090"}).json()["offers"] == []
    assert rig.search(gpu_name="RTX 4090").json()["error"] == "bad_request"


def test_an_offer_is_found_only_by_its_latest_ask_contract_id(rig):
    old, new = rig.offer_id(1), rig.reissue_offer(1)
    asked = [{"id": {"eq": new}}, {"ask_contract_id": {"eq": old}}, {"ask_contract_id": {"eq": new}}]
    assert [len(rig.search(**wanted).json()["offers"]) for wanted in asked] == [0, 0, 1]
    assert rig.create(1).status_code == 404


def test_a_rented_slice_takes_those_that_share_its_gpus_off_the_market(make_rig):
    def on_offer():
        return [(row["machine_id"], row["gpu_ids"]) for row in rig.search(rentable={"eq": True}).json()["offers"]]

    pair = Machine(1, price=1.2, listing=Listing("RTX 4090", 2, 890, 24, 512, 128, 1.1, 0.2, 0))
    rig = make_rig(machines=[pair], vast=VastSettings(pacing=False, repeat_ids=False))
    left, _ = rig.add_slice(1, [0]), rig.add_slice(1, [1])
    assert on_offer() == [(1, [16, 17]), (1, [16]), (1, [17])]
    id = rig.rent(left)
    assert (on_offer(), rig.create(1).status_code, rig.show(id)["machine_id"]) == ([(1, [17])], 410, 1)
    rig.set_state(id, "stopped")
    rig.rent(1)
    assert (on_offer(), rig.set_state(id, "running").json()["error"]) == ([], "resources_unavailable")


def test_an_instance_goes_from_null_to_loading_running_exited_and_gone(rig):
    id = rig.rent(1, env={"TOKEN": "secret"})
    seen = []
    for minutes in (0, 1, 4):
        rig.advance(minutes)
        seen.append(rig.show(id)["actual_status"])
    rig.set_state(id, "stopped")
    for minutes in (0, 1):
        rig.advance(minutes)
        seen.append(rig.show(id)["actual_status"])
    assert seen == [None, "loading", "running", "running", "exited"]
    assert rig.show(id)["extra_env"] == [["TOKEN", "secret"]]
    assert [rig.destroy(id).status_code, rig.destroy(id).status_code, rig.show(id)] == [200, 404, None]


def test_a_start_on_a_taken_gpu_stays_queued_unless_a_stop_cancels_it(rig):
    ids = rig.booted(2)
    for machine_id, id in enumerate(ids, 1):
        rig.set_state(id, "stopped")
        rig.take_machine(machine_id, hours=1)
        assert rig.set_state(id, "running").json()["error"] == "resources_unavailable"
    rig.set_state(ids[1], "stopped")
    rig.advance(hours=2)
    assert rig.live == ids[:1]


def test_logs_appear_later_at_a_url_that_refuses_the_key(rig):
    (id,) = rig.booted(1)
    rig.fail_tasks(id, "signal: killed")
    url = rig.http.put(f"/api/v0/instances/request_logs/{id}/", json={}).json()["result_url"]
    bare = httpx.Client(transport=rig.transport())
    assert bare.get(url).status_code == 403
    rig.clock.sleep(1)
    assert (bare.get(url).text, rig.http.get(url).status_code) == ("error: signal: killed\n", 400)


def test_running_out_of_credit_stops_everything_while_disks_bill_on(rig):
    ids = [*rig.booted(2), rig.add_foreign_instance()]
    rig.set_credit(1)
    rig.advance(hours=2)
    assert [rig.show(id)["intended_status"] for id in ids] == ["stopped"] * 3
    assert rig.dph == pytest.approx(0.12)
    assert rig.create(3).json()["error"] == "insufficient_credit"
    assert rig.http.get("/api/v0/users/current/").json()["balance"] < 0


def test_an_ended_contract_cannot_start_again(rig):
    (id,) = rig.booted(1)
    rig.end_contract(id, in_minutes=30)
    rig.advance(35)
    assert not rig.set_state(id, "running").json()["success"]
    assert rig.show(id)["actual_status"] == "exited"


def test_a_failed_pull_stays_loading_and_only_its_goal_changes(rig):
    rig.fail_image_pull()
    broken, sound = rig.rent(1), rig.rent(2)
    rig.advance(hours=2)
    row = rig.show(broken)
    assert (row["actual_status"], row["intended_status"], rig.live) == ("loading", "stopped", [sound])


def test_an_offline_host_bills_nothing_until_it_returns(rig):
    (id,) = rig.booted(1)
    rig.host_offline(id)
    rig.advance(hours=5)
    assert (rig.show(id)["actual_status"], rig.live) == ("offline", [])
    rig.host_offline(id, False)
    rig.advance(hours=1)
    assert rig.bill == pytest.approx(0.50 + 2 * 0.48)


def test_charges_can_come_as_a_row_for_each_day_and_page(make_rig):
    rig = make_rig(vast=VastSettings(pacing=False, daily_charges=True))
    rig.rent(1)
    rig.advance(hours=30)
    days = {"gte": rig.start.timestamp(), "lte": rig.clock.now().timestamp()}
    params = {"select_filters": json.dumps({"day": days}), "limit": 1}
    first = rig.http.get("/api/v0/charges/", params=params).json()
    second = rig.http.get("/api/v0/charges/", params=params | {"after_token": first["next_token"]}).json()
    assert [row["amount"] for row in first["results"] + second["results"]] == [12.02, 2.88]


def test_charges_are_the_bill_by_day_and_a_top_up_is_a_negative_invoice(rig):
    def results(path, field, begin, end):
        span = {field: {"gte": rig.start.timestamp() + begin * 3600, "lte": rig.start.timestamp() + end * 3600}}
        return rig.http.get(path, params={"select_filters": json.dumps(span)}).json()["results"]

    id = rig.rent(1)
    rig.advance(hours=30)
    rig.top_up(25)
    assert rig.show(id)["inet_down_billed"] == 160e6
    rig.destroy(id)
    (row,) = results("/api/v0/charges/", "day", 0, 30)
    assert {item["type"]: item["amount"] for item in row["items"]} == {"gpu": 12.6, "disk": 1.8, "bwd": 0.5, "bwu": 0}
    assert row["amount"] == pytest.approx(rig.bill)
    assert [row["amount"] for row in results("/api/v0/charges/", "day", 24, 30)] == [2.88]
    assert [row["amount"] for row in results("/api/v1/invoices/", "when", 1, 30)] == [-25]


@pytest.mark.parametrize("how", sorted(CREATE_FAILURES - {Fail.HIGHER_PRICE, Fail.OTHER_GPU}))
def test_a_failed_create_never_says_success_and_rents_only_where_documented(rig, how):
    rig.fail_next(Call.CREATE, how)
    try:
        said = rig.create(1).text
    except httpx.ReadTimeout:
        said = ""
    assert '"success": true' not in said
    assert len(rig.rented) == (how in RENTS_ANYWAY)
    assert rig.create(2).json()["success"]


def test_what_is_rented_can_differ_from_the_offer(rig):
    rig.fail_next(Call.CREATE, Fail.HIGHER_PRICE)
    rig.fail_next(Call.CREATE, Fail.OTHER_GPU)
    assert (rig.show(rig.rent(1))["dph_total"], rig.show(rig.rent(2))["gpu_name"]) == (0.96, "RTX 3060")


def test_a_destroy_can_say_success_and_do_nothing_for_the_chosen_calls(rig):
    ids = [rig.rent(n) for n in range(1, 5)]
    rig.fail_next("destroy", "not_destroyed", times=2, after=1)
    assert all(rig.destroy(id).json()["success"] for id in ids)
    assert list(rig.rented) == ids[1:3]
    assert [call.id for call in rig.calls_to("destroy")] == ids
    with pytest.raises(ValueError, match="Only destroy"):
        rig.fail_next("list", "not_destroyed")


def test_over_real_http_a_timeout_drops_the_connection(rig):
    rig.fail_next(Call.CREATE, Fail.DONE_THEN_TIMEOUT)
    with rig.serve() as url, httpx.Client(base_url=url, headers=rig.auth, trust_env=False, timeout=60) as rig.http:
        with pytest.raises(httpx.RemoteProtocolError):
            rig.create(1)
        assert rig.http.get(LIST).json()["total_instances"] == 1
