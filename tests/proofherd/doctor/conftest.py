import os
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

import curio
from fleet.models import NodeHost
from fleet.nodes import host
from proofherd import doctor
from sim import wire
from sim.curio_db import PostgresCluster
from sim.vast_calls import Calls

WORKER_ENV = {
    "TUNNEL_COMMAND": "ssh -N tunnel",
    "CURIO_DB_USER": "worker",
    "CURIO_DB_PASSWORD": "planted-worker-password",
    "FULLNODE_API_INFO": "planted-lotus-token:/ip4/127.0.0.1/tcp/1234/http",
}


def furnish(sim):
    """A cluster with a node of its own and some history, and an account with two instances."""
    sim.add_foreign_worker(55)
    sim.add_foreign_instance("one")
    sim.add_foreign_instance("two")
    sim.write_history("10.0.0.1:12300", 1, minutes_ago=4 * 24 * 60)
    sim.write_history("10.0.0.1:12300", 4, 1)
    sim.advance(minutes=15)


def finding(subject):
    return {found.subject: found for found in doctor.examine()}[subject]


def says(subject, status, *phrases):
    found = finding(subject)
    assert found.status == status, found
    assert all(phrase in found.text for phrase in phrases), found


@pytest.fixture
def make_sound(make_herd, settings):
    def make(**options):
        settings.WORKER_ENV = dict(WORKER_ENV)
        herd = make_herd(demand=20, **options)
        furnish(herd.sim)
        return herd

    return make


@pytest.fixture
def sound(make_sound):
    return make_sound()


def lotus(request):
    rights = {"Bearer planted.signer": ["read", "sign"], "Bearer planted.reader": ["read"]}.get(request.authorization)
    return wire.Reply({"result": rights}) if rights else wire.Reply(request.authorization, 401)


def install_curio(folder, version):
    for name, script in {"curio": f"echo curio version {version}+mainnet", "ssh": "", "ssh-keygen": ""}.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)


@pytest.fixture
def serve():
    """serve(handle) gives the address of a server on loopback."""
    with ExitStack() as servers:
        yield lambda handle: servers.enter_context(wire.serve(wire.wsgi_app(handle)))


@pytest.fixture
def cluster_host(make_sound, postgres_url, settings, tmp_path, serve, monkeypatch):
    """The dedicated layout on a host that has all it needs. Neither login has been made yet."""
    herd = make_sound(cluster_db=PostgresCluster(postgres_url), policy={"layout": "dedicated"})
    address, name = postgres_url.rpartition("@")[2], postgres_url.rpartition("/")[2]
    port = serve(lotus).rpartition(":")[2]
    install_curio(tmp_path, "1.28.3")
    monkeypatch.setenv("PATH", str(tmp_path))
    with (tmp_path / "all.params").open("wb") as sparse:
        os.truncate(sparse.fileno(), 134 * 1024**3)
    settings.WORKER_ENV, settings.CURIO_DSN = {}, f"postgresql://reader-{name}:planted-db@{address}"
    settings.NODE_ENV = {
        "CURIO_DB_USER": f"Node {name}",
        "CURIO_DB_PASSWORD": "planted-db",
        "CURIO_DB_CASSANDRA_PORT": port,
        "FULLNODE_API_INFO": f"planted.signer:/ip4/127.0.0.1/tcp/{port}/http",
        "FIL_PROOFS_PARAMETER_CACHE": str(tmp_path),
    }
    NodeHost.objects.create(name=host.name(), started_at=herd.clock.now(), seen_at=herd.clock.now(), capacity=20)
    with closing(curio.Postgres(settings.CURIO_DSN)) as herd.as_reader:
        yield herd


@pytest.fixture
def bend(monkeypatch):
    """bend(call, reply=…, request=…): the simulated Vast.ai edits that call's reply, or misreads its request."""

    def bend(call, reply=lambda body: None, request=lambda args: {}):
        honest = getattr(Calls, call)

        def bent(self, args):
            answer = honest(self, replace(args, **request(args)))
            reply(answer.body)
            return answer

        monkeypatch.setattr(Calls, call, bent)

    return bend
