"""Each parser that we wrote gives a usable value, or its documented error, whatever it is fed."""

import json
import math
from dataclasses import asdict
from datetime import timedelta
from types import SimpleNamespace

import httpx
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from hypothesis import strategies as st

import vast
from agent import loop
from agent.tools import Toolbox
from curio import dsn
from curio.faults import PHRASES, blame
from fleet import reports
from fleet.rules.policy import DEFAULT_FILTER, Policy, PolicyError
from fleet.views.cuzk import pipeline
from proofherd import environment, parsing
from sim.clock import ManualClock
from tests.fleet.api.conftest import pair, worker  # noqa: F401
from tests.support.fuzz import altered, damaged, fuzz, only, values, words
from vast import rows
from worker import boot, cuzk
from worker.settings import Settings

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
URLS = ("postgres://me:p%40ss@a:1,[::1]:2/db?load_balance=true&search_path=x&sslmode=require", "redis://:pw@a:1/0")
BENCH = "=== Batch Summary ===\ncompleted:     12\nfailed:        0\nthroughput:    1.412 proofs/min (42.5s/proof)"
STATUS = {
    "memory": {"total_bytes": 2, "used_bytes": 1},
    "pipelines": [{"job_id": "a", "started_secs_ago": 1, "partitions": [{"state": "gpu"}]}],
    "gpu_workers": [{"gpu_ordinal": 0, "state": "idle"}],
    "counters": {"total_completed": 3, "queue_depth": 0},
}
REPORTS = {
    "/register": {"label": "C.1"},
    "/param-done": {"uuid": ""},
    "/bench-done": {"uuid": "", "rate": 50.0},
    "/running": {"uuid": ""},
    "/heartbeat": {"progress": 0.5, "round_trip_ms": 9, "cuzk": STATUS, "curio_version": "1.28.1", "problem": "a"},
}
WORKER_ENV = {"CURIO_LISTEN": "127.0.0.2:12300", "MIN_RATE": "30", "CUZK_PORT": "9820", "CURIO_MAX_VERSION": "1.28.1"}


def assert_storable(value):
    """No NUL, half of a surrogate pair, infinity or NaN."""
    text = json.dumps(value, default=str, allow_nan=False, ensure_ascii=False)
    assert b"\\u0000" not in text.encode().replace(b"\\\\", b"")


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


@fuzz(
    damaged(*URLS) | words("postgresql://", "a", ":1", "?host=", "/db"), found=["\udcff", "postgresql://me:\udcff@a/db"]
)
def test_an_address(text):
    with only(ValueError):
        assert dsn.clean_url(text).startswith("postgresql://")
    for name in ("CURIO_DB_HOST", "CURIO_DB_PORT", "CURIO_DB_PASSWORD"):
        with only(ValueError):
            dsn.dsn_from_env({name: text})
    for parse in (lambda env: parsing.database(env, environment.home()), parsing.redis_url):
        with only(ImproperlyConfigured):
            parse({"DATABASE_URL": text, "REDIS_URL": text})


@fuzz(
    st.tuples(
        damaged("A=1\r\n# note\nexport B = \"x\\n#y\" # note\nC='z'\n"), st.sampled_from(["utf-8", "utf-16", "utf-32"])
    ),
    found=[("'A=B'=1", "utf-8")],
)
def test_an_env_file(tmp_path, case):
    (tmp_path / ".env").write_bytes(case[0].encode(case[1], "surrogatepass"))
    with only(ImproperlyConfigured):
        for name, value in environment.read_file(tmp_path / ".env").items():
            assert name  # What os.environ demands:
            assert "=" not in name
            assert b"\0" not in (name + value).encode()


@pytest.mark.parametrize("typed", [True, False])
@fuzz(st.data())
def test_a_policy_value(typed, data):
    name = data.draw(st.sampled_from(sorted(Policy.model_fields)))
    value = data.draw(damaged(Policy().as_text()[name] or "10.0.0.0/8") if typed else values())
    with only(PolicyError):
        policy = Policy().changed({name: value})
        assert_storable(policy.model_dump(mode="json"))
        policy = policy.changed(policy.as_text())
        assert policy.changed(policy.as_text()) == policy


@fuzz(words("error: ", "cuzk Prove RPC", "code = Unavailable", *(word for _, phrases in PHRASES for word in phrases)))
def test_a_curio_error(text):
    party, cause = blame(text)
    assert all(part in text for part in cause.split(": "))
    assert party or not text or text.startswith(("non-failing", "preempted"))


@fuzz(damaged(BENCH), found=[BENCH.replace("1.412", "9" * 400 + ".0"), BENCH.replace(" 0\n", "9" * 5000 + "\n")])
def test_the_benchmarks_output(text):
    rate = boot.hourly_rate(text.splitlines())
    assert rate is None or 0 <= rate < math.inf


@fuzz(altered(STATUS))
def test_cuzks_status(status):
    assert len(json.dumps(cuzk.trimmed(status))) <= cuzk.MOST_STATUS_BYTES
    assert not cuzk.is_idle(status) or not status["pipelines"]
    json.dumps(pipeline(status), allow_nan=False)


@fuzz(
    st.fixed_dictionaries({name: damaged(value) for name, value in WORKER_ENV.items()}),
    found=[{"CURIO_MAX_VERSION": "1.2." + "9" * 5000}],
)
def test_a_workers_settings(env):
    settings = Settings(env)
    assert 0 <= settings.cuzk_port < 65536
    assert settings.allows(settings.max_version) or not settings.allows("0.0.0")


@fuzz(st.data())
def test_a_tools_arguments(caplog, data):
    tool = data.draw(st.sampled_from(Toolbox(SimpleNamespace(needs=set())).tools()))
    sound = {name: 1 if name.endswith("id") else "a" for name in tool.arguments.model_fields}
    text = data.draw(altered(sound).map(json.dumps) | damaged(json.dumps(sound)))
    replies = iter(
        [loop.Message("assistant", "", (loop.Call("1", tool.name, text),)), loop.Message("assistant", "Done.")]
    )
    echoing = loop.Tool(tool.name, "", tool.arguments, lambda arguments: arguments.model_dump_json())
    turn = loop.Loop(lambda *_: next(replies), [echoing], [])
    turn.run()
    asked, result, _ = turn.messages
    assert isinstance(json.loads(asked.calls[0].arguments.encode()), dict)
    assert (result.text.startswith(("{", "Error: ")), caplog.records) == (True, [])


@fuzz(st.data())
def test_a_workers_report(worker, data):  # noqa: F811
    path = data.draw(st.sampled_from([*REPORTS, "/heartbeat", "/heartbeat"]))
    sound = {key: {"uuid": worker.uuid, "label": worker.label}.get(key, value) for key, value in REPORTS[path].items()}
    body = data.draw(altered(sound).map(json.dumps) | damaged(json.dumps(sound))).encode(errors="surrogatepass")
    with transaction.atomic():
        assert worker.post(path, body).status_code in (200, 400, 403, 404, 413)
        assert worker.push(body, source=body[-20:].decode("latin-1")).status_code in (204, 413)
        assert_storable([worker.row.cuzk, worker.row.problem, worker.row.curio_version, *worker.row.log.values()])
        assert len(reports.instances(worker.herd.state)) == 2  # The next pass can read what was stored.
        transaction.set_rollback(True)
