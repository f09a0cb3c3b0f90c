from dataclasses import replace

import pytest

from proofherd import doctor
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
