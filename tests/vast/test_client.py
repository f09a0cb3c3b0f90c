import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.vast.fakes import KEY, NOON, OK, Script
from vast import AuthError, Charge, GpuTaken, TopUp, VastError
from vast.session import MAX_LOG_BYTES

LOG_READY = {"success": True, "result_url": "https://files.invalid/1.log"}


def page(ids, total, token=None):
    return {"success": True, "instances": [{"id": n} for n in ids], "total_instances": total, "next_token": token}


def test_the_listing_follows_every_page():
    script = Script(page([1, 2], 3, "t"), page([3], 3))
    assert [instance.id for instance in script.client.instances()] == [1, 2, 3]
    assert [request.url.params.get("after_token") for request in script.requests] == [None, "t"]


def test_an_empty_account_is_an_empty_list():
    assert Script(page([], 0)).client.instances() == []


def test_a_listing_upset_by_a_departure_is_read_again():
    script = Script(page([1], 3, "t"), page([3], 2), page([2, 3], 2))
    assert [instance.id for instance in script.client.instances()] == [2, 3]


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([(410, {"error": "deprecated_endpoint"})], "deprecated_endpoint"),
        ([page([1], 2, "t"), (500, "")], "server error"),
        ([page([], 0) | {"success": False}], "refused"),
        ([page([], 0) | {"instances": None}], "malformed"),
        ([{"instances": []}], "malformed"),
        (["<html>"], "unreadable"),
        ([page([1], 2, "t")], "new page"),
        ([page([1, 1], 2)], "counts 2 but sent 1"),
        ([page([1, None], 2)], "no id"),
    ],
)
def test_a_listing_that_may_lack_an_instance_is_an_error(replies, cause):
    with pytest.raises(VastError, match=cause):
        Script(*replies).client.instances()


def test_an_instance_has_plain_units_and_no_secrets():
    row = {"id": 7, "inet_down_billed": 182e6, "dph_total": 0.5, "dph_base": 0.25, "end_date": 1e18}
    row |= {"extra_env": [["TOKEN", "s3cret-token"]], "status_msg": "bad value s3cret-token\0", "geolocation": ", US"}
    instance = Script({"instances": row}).client.show(7)
    assert (instance.downloaded_gb, instance.disk_dph, instance.ends_at, instance.location) == (182, 0.25, None, "US")
    assert instance.message == "bad value [hidden]"


@pytest.mark.parametrize(
    ("changes", "command"),
    [
        ({}, "ssh -p 40022 root@192.0.2.1"),
        ({"ports": [22]}, "ssh -p 1234 root@proxy.invalid"),
        ({"public_ipaddr": "x; echo", "ssh_host": "y; echo"}, ""),
    ],
)
def test_the_ssh_command_pairs_each_port_with_its_own_host(changes, command):
    row = {"id": 7, "public_ipaddr": "192.0.2.1\n", "ports": {"22/tcp": [{"HostPort": "40022"}]}}
    row |= {"ssh_host": "proxy.invalid", "ssh_port": 1234}
    assert Script({"instances": row | changes}).client.show(7).ssh_command == command


def test_only_a_null_instance_shows_absence():
    assert Script({"instances": None}).client.show(7) is None
    for reply in ({}, (404, ""), {"instances": {"id": 8}}, {"success": False, "instances": None}):
        with pytest.raises(VastError, match="read instance 7"):
            Script(reply).client.show(7)


@pytest.mark.parametrize("code", ["no_such_instance", "not_found"])
def test_destroying_what_is_already_gone_is_done(code):
    script = Script(httpx.ReadTimeout(""), (404, {"error": code}))
    script.client.destroy(7)
    assert [(r.method, r.url.path) for r in script.requests] == [("DELETE", "/api/v0/instances/7/")] * 2


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ((404, {"error": "auth_error"}), AuthError),
        ((404, {"msg": "Session expired. Please log in again."}), AuthError),
        ((404, "Not Found"), VastError),
        ((308, ""), VastError),
        ({"success": False}, VastError),
        ({}, VastError),
    ],
)
def test_no_other_reply_counts_as_destroyed(reply, kind):
    with pytest.raises(VastError) as caught:
        Script(reply).client.destroy(7)
    assert type(caught.value) is kind


def test_a_start_on_a_taken_gpu_says_so():
    with pytest.raises(GpuTaken, match="queued"):
        Script({"success": False, "error": "resources_unavailable"}).client.start(7)


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        ((429, "API requests too frequent"), [0, 1, 3]),
        ((429, {"error": "HTTPTooManyRequests", "retry_after": 7}), [0, 7, 14]),
        ((429, {"detail": "slow"}, {"retry-after": "3600"}), [0]),
        ((503, ""), [0, 1, 3]),
        (httpx.ReadTimeout(""), [0, 1, 3]),
        ((400, {"error": "missing_billing"}), [0]),
    ],
)
def test_retries_are_few_and_only_for_faults_that_may_pass(reply, seconds):
    script = Script(reply)
    with pytest.raises(VastError, match="stop instance 7"):
        script.client.stop(7)
    assert script.seconds == seconds


def test_a_reboot_that_may_have_happened_is_not_repeated():
    script = Script((429, ""), httpx.ReadTimeout(""), OK)
    with pytest.raises(VastError, match="did not answer"):
        script.client.reboot(7)
    assert len(script.requests) == 2


def test_each_endpoint_keeps_its_own_pace_across_threads():
    script = Script(OK)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(script.client.destroy, range(1, 5)))
    script.client.stop(7)
    assert script.seconds == [0, 3, 6, 9, 9]


@pytest.mark.parametrize(
    ("given", "kind", "name"),
    [
        ({"key": " "}, AuthError, "VAST_API_KEY"),
        ({"key": "a\nb"}, AuthError, "VAST_API_KEY"),
        ({"url": ""}, VastError, "VAST_URL"),
        ({"url": "http://vast.invalid:port"}, VastError, "VAST_URL"),
    ],
)
def test_a_bad_setting_is_named_without_a_call(given, kind, name):
    script = Script(**given)
    with pytest.raises(kind, match=name):
        script.client.instances()
    assert script.requests == []


def test_logs_are_awaited_and_fetched_without_the_key():
    script = Script(LOG_READY, (403, ""), "x" * MAX_LOG_BYTES + "last line")
    text = script.client.logs(7, tail=50, daemon=True)
    assert (len(text), text[-9:]) == (MAX_LOG_BYTES, "last line")
    assert json.loads(script.requests[0].content) == {"tail": "50", "daemon_logs": "true"}
    assert [request.headers.get("authorization") for request in script.requests] == [f"Bearer {KEY}", None, None]


@pytest.mark.parametrize(
    ("replies", "cause"),
    [([OK], "no usable address"), ([LOG_READY, (404, "")], "in time"), ([LOG_READY, httpx.ReadTimeout("")], "failed")],
)
def test_logs_that_never_come_are_an_error(replies, cause):
    with pytest.raises(VastError, match=cause):
        Script(*replies).client.logs(7)


@pytest.mark.parametrize(("credit", "balance", "dollars"), [(25.5, 0, 25.5), (0, -3, -3), (0, None, 0)])
def test_credit_is_the_prepaid_money_or_the_debt(credit, balance, dollars):
    assert Script({"credit": credit, "balance": balance}).client.credit() == dollars


def test_a_contract_seen_twice_keeps_its_later_total():
    items = [{"type": kind, "amount": n} for kind, n in {"gpu": 4, "disk": 1, "bwd": 0.5, "bwu": 0.25}.items()]
    row = {"source": "instance-7", "amount": 5.75, "metadata": {"label": "herd-1"}, "items": items}
    first = {"results": [row | {"amount": 5}, {"source": "volume-2", "amount": 1}], "next_token": "t"}
    script = Script(first, {"results": [row], "next_token": None})
    assert script.client.charges(NOON, NOON) == [Charge(7, "herd-1", 5.75, gpu=4, disk=1, bandwidth=0.75)]


def test_a_top_up_is_a_negative_credit_invoice():
    results = [{"type": "credit", "amount": -50, "start": NOON.timestamp()}, {"type": "payout", "amount": -9}]
    assert Script({"results": results, "next_token": None}).client.top_ups(NOON, NOON) == [TopUp(NOON, 50)]
