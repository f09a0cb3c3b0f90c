"""Each parser gives a usable value, or its documented error, whatever it is fed."""

import json
import math
from dataclasses import asdict
from datetime import timedelta

import httpx
from hypothesis import strategies as st

import vast
from fleet.rules.policy import DEFAULT_FILTER
from sim.clock import ManualClock
from tests.support.fuzz import altered, assert_storable, damaged, fuzz, only, words
from vast import rows

NEEDED = {"id": 1, "machine_id": 2, "num_gpus": 1, "gpu_name": "RTX 4090", "dph_total": 0.5}
OFFER = {
    **NEEDED,
    **{"cpu_ram": 256000, "geolocation": "Oslo, NO", "driver_version": "535.86.05", "verification": "verified"},
    **{"end_date": 2e9, "disk_space": 300, "inet_down_cost": 0.01, "hosting_type": 1, "dph_base": 0.4},
}
INSTANCE = {
    **OFFER,
    **{"label": "herd", "status_msg": "A=secret-value", "extra_env": [["A", "secret-value"]], "start_date": 1e9},
    **{"ports": {"22/tcp": [{"HostPort": "22"}]}, "public_ipaddr": "192.0.2.1", "ssh_host": "a", "ssh_port": 1},
}
CHARGE = {"source": "instance-1", "amount": 1, "items": [{"type": "gpu", "amount": 1}], "metadata": {"label": "a"}}
TOP_UP = {"type": "credit", "start": 1e9, "amount": -5}
ROWS = {rows.parse_offer: OFFER, rows.parse_instance: INSTANCE, rows.parse_charge: CHARGE, rows.parse_top_up: TOP_UP}
REFUSAL = {"success": False, "error": "search_quota_exceeded", "msg": "No.", "retry_after": 5}
QUERIES = (
    DEFAULT_FILTER,
    'gpu_name in [RTX_4090,"A 40"] geolocation notin [CN] driver_version>=535.86.05 verified=any',
)


@fuzz(
    st.tuples(
        damaged(*QUERIES) | words("dph", "gpu_name", "foo", ">=", "=", " in ", "any", "1", "null"), altered(OFFER)
    )
)
def test_an_offer_query(case):
    text, row = case
    with only(vast.QueryError):
        query = vast.Query.parse(text)
        assert_storable([query.filters, query.warnings, str(query)])
        offer = rows.parse_offer(row | NEEDED)
        assert_storable(query.mismatch(offer))


@fuzz(
    st.one_of(st.tuples(st.just(parse), altered(sound)) for parse, sound in ROWS.items()),
    found=[
        *((rows.parse_offer, OFFER | {"cpu_name": odd}) for odd in ("a\0", "\ud800", math.nan, {"\0": [math.inf]})),
        (rows.parse_charge, CHARGE | {"items": [{"type": "gpu", "amount": 1e308}] * 2}),
    ],
)
def test_a_row_from_vast(case):
    parse, row = case
    parsed = None
    with only(ValueError):
        parsed = parse(row)
    assert_storable(parsed and asdict(parsed))


@fuzz(
    st.tuples(
        st.sampled_from([200, 200, 308, 400, 404, 429, 500]),
        st.one_of(
            altered(REFUSAL).map(json.dumps),
            altered({"offers": [OFFER], "instances": [INSTANCE], "total_instances": 1, "next_token": None}).map(
                json.dumps
            ),
            altered({"results": [CHARGE], "total": 1, "credit": 1, "success": True, "new_contract": 1}).map(json.dumps),
            damaged(json.dumps(REFUSAL), "API requests too frequent"),
        ),
        st.sampled_from(["", "5", "-1", "1e308", "nan", "soon"]),
    )
)
def test_a_reply_from_vast(case):
    status, body, wait = case
    headers, clock = {"retry-after": wait, "x-ratelimit-reset": wait}, ManualClock()
    transport = httpx.MockTransport(
        lambda _: httpx.Response(status, content=body.encode(errors="replace"), headers=headers)
    )
    client = vast.Client("the-key", "http://vast.invalid", clock=clock, transport=transport)
    for ask in (
        lambda: client.search(vast.Query(), disk_gb=250),
        lambda: client.create(1, image="a", label="a", disk_gb=250, env={}, onstart=""),
        lambda: client.charges(clock.now() - timedelta(days=1), clock.now()),
        lambda: client.stop(1),
        client.instances,
        client.credit,
    ):
        try:
            ask()
        except vast.VastError as error:
            assert_storable(str(error))
