"""Plants every secret, has each party repeat those that it knows, and then looks everywhere."""
# ruff: noqa: F811

import io
import json
import logging
import os
import re
import runpy
from dataclasses import replace
from hashlib import sha256
from html import unescape
from urllib.parse import quote

import pytest
from django.apps import apps
from django.contrib import admin
from django.db import connection
from django.test import Client, override_settings

import curio
from fleet.models import Instance, NodeHost, Token
from fleet.nodes import host
from fleet.operator import channels, logs, notices
from proofherd.web import first_run
from sim import failures
from sim.simulator import Call, Fail, Simulator
from tests.proofherd.doctor.conftest import install_curio
from tests.support.command import proofherd
from tests.support.echo import echo  # noqa: F401
from tests.support.model import call

NAMES = "vast curio database redis model notify ping tunnel lotus cluster key_line unheard_of registry"
NODES = ("node_login", "node_lotus", "node_other")
MARKS = {name: sha256(name.encode()).hexdigest()[:24] for name in (*NAMES.split(), *NODES)}
ECHOED = "was-echoed"  # It stands beside the secrets, to show that their text got through.
COPIED = (
    *("SECRETS", "SECRET_KEY", "WORKER_ENV", "NODE_ENV", "VAST_API_KEY", "CURIO_DSN"),
    *("MODEL_KEY", "NOTIFY", "PING_URL", "IMAGE_LOGIN"),
)


@pytest.fixture
def env(echo):
    def password(name):
        return quote(f'p@ss"{MARKS[name]}')

    return {
        "VAST_API_KEY": MARKS["vast"],
        "VAST_URL": f"http://{echo.address}",
        "CURIO_DB_URL": f"postgresql://curio:{password('curio')}@{echo.address}/curio",
        "DATABASE_URL": f"postgresql://herd@{echo.address}/herd?password={password('database')}",
        "REDIS_URL": f"redis://:{password('redis')}@{echo.address}/0",
        "PROOFHERD_MODEL_KEY": f"sk-{MARKS['model']}",
        "PROOFHERD_IMAGE_LOGIN": f"-u puller -p {MARKS['registry']} registry.example.com",
        "PROOFHERD_NOTIFY": f"json://{echo.address}/hooks/{MARKS['notify']}",
        "PROOFHERD_PING_URL": f"http://{echo.address}/ping/{MARKS['ping']}",
        "PROOFHERD_WORKER_TUNNEL_COMMAND": f"portavail client --join {MARKS['tunnel']}",
        "PROOFHERD_WORKER_FULLNODE_API_INFO": f"eyJhbG.{MARKS['lotus']}:/ip4/127.0.0.1/tcp/1234/http",
        "PROOFHERD_WORKER_CURIO_DB_PASSWORD": MARKS["cluster"],
        "PROOFHERD_WORKER_SSH_IDENTITY": f"-----BEGIN KEY-----\n{MARKS['key_line']}\n-----END KEY-----",
        "PROOFHERD_WORKER_UNHEARD_OF": MARKS["unheard_of"],
        "PROOFHERD_WORKER_CURIO_LAYERS": "snark-provider",
        "PROOFHERD_WORKER_NETWORK": "mainnet",
        "PROOFHERD_NODE_CURIO_DB_USER": "node",
        "PROOFHERD_NODE_CURIO_DB_PASSWORD": MARKS["node_login"],
        "PROOFHERD_NODE_CURIO_DB_CASSANDRA_PORT": echo.address.rpartition(":")[2],
        "PROOFHERD_NODE_FULLNODE_API_INFO": f"eyJhbG.{MARKS['node_lotus']}:http://{echo.address}",
        "PROOFHERD_NODE_UNHEARD_OF": MARKS["node_other"],
    }


@pytest.fixture
def log(env, settings, monkeypatch, model):
    """Takes the settings that the real module makes of `env`, and gives what reaches standard error."""
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {**env, "PROOFHERD_HOME": os.environ["PROOFHERD_HOME"]})
        real = runpy.run_path(first_run.__file__.replace("web/first_run", "settings"))
    for name in COPIED:
        setattr(settings, name, real[name])
    monkeypatch.setattr(Simulator, "api_key", settings.VAST_API_KEY)
    (handler,) = (handler for handler in logging.root.handlers if handler.name == "stderr")
    monkeypatch.setattr(handler.formatter, "secrets", real["LOGGING"]["formatters"]["scrubbed"]["secrets"])
    monkeypatch.setattr(handler, "stream", io.StringIO())
    return handler.stream


def leaks(places, marks):
    """Half of a secret counts."""
    halves = {name: (mark[:12], mark[-12:]) for name, mark in marks.items()}
    found = {
        place: {name for name in marks if any(half in text for half in halves[name])} for place, text in places.items()
    }
    return {place: names for place, names in found.items() if names}


def tables():
    with connection.cursor() as cursor:
        names = connection.introspection.table_names(cursor)
        return {f"table {name}": repr(cursor.execute(f'SELECT * FROM "{name}"').fetchall()) for name in names}


def crawl(client, starts):
    """Follows links and fragments. Of addresses that differ only in their numbers and values, it takes two."""
    pages, waiting, shapes = {}, list(starts), []
    while waiting:
        url = waiting.pop(0)
        shape = re.sub(r"\d+|=[^&]*", "0", url)
        if url in pages or shapes.count(shape) >= 2 or url.startswith("/static/") or re.match(r"/admin.*\?", url):
            continue
        shapes.append(shape)
        reply = client.get(url)
        assert reply.status_code != 500, url
        pages[url] = f"{reply.headers} {reply.text}"
        waiting += map(unescape, re.findall(r'(?:href|hx-get)="(/[^"#]*)', reply.text))
    return pages


def api_routes(client, row):
    ids = {"instance_id": row.vast_id, "machine_id": row.machine_id, "uuid": row.uuid, "action_id": 1}
    paths = client.get("/api/openapi.json").json()["paths"]
    return [path.format(**ids) for path, methods in paths.items() if "get" in methods]


def dump(contract):
    """The container's environment, as a program or Docker might print it."""
    env = {**contract.env, "CONTAINER_API_KEY": contract.secret("instance")}
    return [f"{ECHOED} {name}={value}" for name, value in env.items()] + [f"{ECHOED} {json.dumps(env)}"]


def test_no_secret_reaches_a_log_page_reply_table_file_or_model(
    log,
    echo,
    make_herd,
    model,
    settings,
    monkeypatch,
    admin_client,
    capfd,
):
    herd = make_herd(demand=60, policy={"target_rate": 50})
    sim, token, said = herd.sim, Token(name="script", role="operator").mint(), {}
    script = Client(headers={"Authorization": f"Bearer {token}"})

    def post(client, path, body, **options):
        said[f"reply {len(said)} to {path}"] = (reply := client.post(path, body, "application/json", **options)).text
        return reply

    with override_settings(MODEL=""):
        herd.boot()
    ((vast_id, contract),) = sim.rented.items()
    row, worker_token = Instance.objects.get(), contract.env["PROOFHERD_TOKEN"]
    marks = {**MARKS, "django": settings.SECRET_KEY, "api token": token, "worker token": worker_token}
    marks["instance key"] = contract.secret("instance").removeprefix("instance-")
    parts = " ".join(MARKS[name] for name in ("tunnel", "lotus", "cluster", "key_line", "unheard_of", "registry"))
    on_host = "\n".join([*dump(contract), f"{ECHOED} {parts} {worker_token}"])
    assert len(leaks({"host": on_host}, marks)["host"]) == 8
    given = leaks({"rental": json.dumps([contract.env, contract.onstart])}, MARKS)["rental"]
    assert given.isdisjoint(("registry", *NODES))

    # The rented host repeats all that it was given: to us, to Vast.ai and to Curio.
    worker = Client(headers={"Authorization": f"Bearer {worker_token}"})
    assert post(worker, "/api/log-push", on_host, headers={"X-Instance-UUID": row.uuid}).status_code == 204
    beat = {"problem": f"{parts} {on_host}", "cuzk": {"env": dump(contract)}, "curio_version": parts}
    assert post(worker, "/heartbeat", beat).status_code == 200
    assert post(worker, "/heartbeat", {"progress": on_host}).status_code == 400
    contract.log, listed = on_host, sim.account.instance_row
    status = f"{ECHOED} {parts} CONTAINER_API_KEY={contract.secret('instance')} {on_host}"
    monkeypatch.setattr(sim.account, "instance_row", lambda contract: listed(contract) | {"status_msg": status})
    sim.fail_tasks(vast_id, f"{ECHOED} exit status 1: {parts} {worker_token}", share=0.5)

    # An operator pastes them, and a model that has somehow learnt them says them back.
    ours = f"{ECHOED} {' '.join(settings.SECRETS)} {token}"
    post(script, "/api/agent/messages", {"text": ours})
    post(script, f"/api/machine-notes/{row.machine_id}", {"note": ours, "author": MARKS["cluster"]})
    post(script, "/api/agent/knowledge", {"text": ours})
    model.script(
        [ours, call("diagnose_instance", instance_id=vast_id), call("raise_alert", text=f"{ECHOED} {parts}")],
        call("give_verdict", verdict="unclear", reason=ours),
        [call("add_note", machine_id=row.machine_id, note=parts), call("rewrite_section", text=parts)],
        ours,
    )
    herd.run(minutes=10, every=10)
    assert not model.replies
    assert post(script, f"/api/instances/{vast_id}/diagnose", {}).json()["evidence"].count(ECHOED) > 3

    # Then every outside party fails, and quotes what it was sent.
    model.default, model.error_text = 401, f"{ECHOED} Incorrect API key provided: {settings.MODEL_KEY}"
    refusal = failures.error(400, "invalid_args", f"{ECHOED} key {sim.api_key}: {status}")
    monkeypatch.setitem(failures.REPLIES, Fail.SERVER_ERROR, refusal)
    for failing in (Call.CREATE, Call.STOP, Call.LOGS, Call.ACCOUNT, Call.CHARGES):
        sim.fail_next(failing, Fail.SERVER_ERROR, times=99)
    post(script, "/api/agent/messages", {"text": "Are you there?"})
    assert ECHOED in post(script, "/api/deploy", {"offer_id": sim.offer_id(24), "override": True}).text
    herd.outside = replace(herd.outside, web=None)
    post(script, f"/api/instances/{vast_id}/stop", {"override": True})
    sound = herd.outside
    herd.outside = replace(sound, curio=curio.Reader(curio.Postgres(settings.CURIO_DSN)))
    for failing in (Call.LIST, Call.SEARCH):
        sim.fail_next(failing, Fail.SERVER_ERROR, times=99)
    herd.run(minutes=10, every=10)
    notices.send(herd.clock)
    channels.ping()
    assert admin_client.post("/setup/check").status_code == 302
    assert leaks({"sent": echo.heard}, marks)["sent"] >= {"curio", "notify", "ping"}

    lists = [f"/admin/{kind._meta.app_label}/{kind._meta.model_name}/" for kind in admin.site._registry]
    places = crawl(admin_client, ["/", "/setup", *lists, *api_routes(script, row)])
    herd.outside = sound
    assert len(places) > 3 * len(apps.get_app_config("fleet").models)
    places |= {**said, **tables(), "log": log.getvalue(), "output": "".join(capfd.readouterr())}
    places |= {f"file {path.name}": path.read_text() for path in settings.HOME.glob("*.*") if ".db" not in path.name}
    places["model"] = json.dumps(model.requests)
    assert not (found := leaks(places, marks)), "\n".join(map(str, found.items()))

    reached = ["log", "model", "file fleet-performance.md", "file doctor.json", "/", f"/instances/{vast_id}"]
    reached += [f"table fleet_{name}" for name in ("logline", "attempt", "instance", "action", "diagnosis", "alert")]
    assert [place for place in reached if ECHOED not in places[place]] == []
    assert re.search("snark-provider.*mainnet", places["table fleet_logline"])  # What is no secret stays readable.

    # The search finds one that is there.
    Instance.objects.update(report={"problem": MARKS["cluster"]})
    page = f"/admin/fleet/instance/{row.pk}/change/"
    found = leaks({page: admin_client.get(page).text, **tables()}, marks)
    assert found == {page: {"cluster"}, "table fleet_instance": {"cluster"}}


def test_no_secret_of_the_nodes_reaches_a_rental_or_comes_back_from_curio_lotus_or_the_database(
    log, echo, make_herd, settings, admin_client, tmp_path, monkeypatch
):
    herd = make_herd(demand=60, policy={"layout": "dedicated", "target_rate": 50})
    herd.sim.advance(hours=1)
    NodeHost.objects.create(name=host.name(), started_at=herd.clock.now(), seen_at=herd.clock.now(), capacity=20)
    settings.MODEL = settings.PING_URL = ""
    herd.cycle()
    (contract,) = herd.sim.rented.values()

    install_curio(tmp_path, "")
    said = f"{ECHOED} $CURIO_DB_PASSWORD $FULLNODE_API_INFO $UNHEARD_OF"
    (tmp_path / "curio").write_text(f'#!/bin/sh\necho "{said}" >&2; exit 1')
    monkeypatch.setenv("PATH", str(tmp_path))
    logs.append(Instance.objects.get(), "curio", f"{ECHOED} {' '.join(map(MARKS.get, NODES))}", herd.clock.now())
    page = admin_client.post("/setup/check", follow=True).text
    assert leaks({"sent": echo.heard}, MARKS)["sent"] == {"node_login", "node_lotus"}
    places = {"rental": json.dumps([contract.env, contract.onstart]), "page": page, "log": log.getvalue(), **tables()}
    assert leaks(places | {"file": (tmp_path / "doctor.json").read_text()}, MARKS) == {}
    assert (ECHOED in page, ECHOED in places["table fleet_logline"]) == (True, True)


def test_doctor_repeats_no_password_that_our_own_database_or_broker_quotes(env, echo, tmp_path):
    done = proofherd("doctor", home=tmp_path / "home", **env)
    assert leaks({"sent": echo.heard}, MARKS)["sent"] >= {"database", "redis"}
    assert (done.returncode, leaks({"output": done.stdout + done.stderr}, MARKS)) == (2, {})
    assert "[hidden]" in done.stdout
