"""All of `serve` twice over, each with a home of its own, on one PostgreSQL and one Redis."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from django.core.management import call_command

from agent.models import Cycle, Message
from fleet.leases import LEAST_GAP
from fleet.models import Action, Instance, Status, Token, change_policy
from sim.clock import ScaledClock
from sim.curio_db import PostgresCluster
from sim.simulator import Call, Machine, Simulator, VastSettings
from tests.support.command import PATIENCE_SECONDS, address_in, proofherd, quick_ticks, running, wait_for
from tests.support.databases import using
from tests.support.model import call, follow

CYCLE_SECONDS = 4


class Host:
    def __init__(self, stack, home, token, env):
        self.home, self.log, self.headers = home, home.with_suffix(".log"), {"Authorization": f"Bearer {token}"}
        self.process = stack.enter_context(running("serve", "--port", "0", home=home, log=self.log, **env))

    def post(self, path, **body):
        address = address_in(self.log)
        return httpx.post(address + path, json=body, headers=self.headers, timeout=PATIENCE_SECONDS).status_code

    def show_that_it_runs(self):
        """Beat and both workers each leave a pulse from now on."""
        since, pulses = time.time(), [self.home / "pulse" / part for part in ("beat", "monitor", "cycle")]
        wait_for(lambda: all(pulse.exists() and pulse.stat().st_mtime > since for pulse in pulses), self.log.read_text)
        assert self.process.poll() is None


@pytest.fixture
def pings():
    """Each cycle that runs ends with one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.count += 1
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.count = 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def two_hours_of_demand(url):
    now = datetime.now(UTC)
    clock, machines = ScaledClock(now - timedelta(hours=2), time.time(), 1), [Machine(id) for id in range(1, 9)]
    sim = Simulator(PostgresCluster(url), clock, demand=450, machines=machines, vast=VastSettings(pacing=False))
    sim.clock = ScaledClock(now, now, 1)
    sim.sync()
    return sim


@pytest.mark.slow
def test_two_of_everything_act_once_and_outlive_a_restart_of_redis_and_postgresql(
    db, tmp_path, own_postgres, postgres_url, redis_server, model, pings
):
    sim, database, go_on = two_hours_of_demand(postgres_url), own_postgres.new_database(), threading.Event()
    model.script(lambda request: go_on.wait(PATIENCE_SECONDS) and call("follow_plan"))
    model.default = follow
    with closing(sim.db), sim.serve() as url, using(database), ExitStack() as stack:
        call_command("migrate", verbosity=0)
        change_policy({"mode": "approve", "image": "example/worker:1", "target_rate": 100}, "ada")
        env = {
            **{"DATABASE_URL": database, "REDIS_URL": redis_server.url, "CURIO_DB_URL": postgres_url},
            **{"VAST_URL": url, "VAST_API_KEY": sim.api_key, **model.env},
            "PROOFHERD_PING_URL": f"http://127.0.0.1:{pings.server_port}",
            **quick_ticks(300 // CYCLE_SECONDS),
        }
        token = Token(name="ada", role="operator").mint()
        hosts = [Host(stack, tmp_path / name, token, env) for name in ("one", "two")]
        stack.callback(go_on.set)

        def until(condition):
            return wait_for(condition, lambda: "".join(host.log.read_text()[-4000:] for host in hosts))

        def answered(text):
            until(Message.objects.filter(text=text, answer__isnull=False).exists)
            return Cycle.objects.filter(messages__text=text).count()

        # While the model thinks, the monitor goes on, no other cycle calls it, and a message is not lost.
        until(lambda: model.requests)
        passes = set()
        until(lambda: passes.add(Status.get().monitored_at) or len(passes) > 2)
        assert hosts[0].post("/api/agent/messages", text="Slow?") == 200
        until(lambda: any(re.search(r"cycle\S+ succeeded", host.log.read_text()) for host in hosts))
        assert (len(model.requests), Status.get().cycled_at) == (1, None)
        go_on.set()
        assert answered("Slow?") == 1

        # Each approval is clicked on both web servers at once.
        waiting = list(Action.objects.filter(outcome="awaiting_approval"))
        with ThreadPoolExecutor() as pool:
            for action in waiting:
                replies = pool.map(Host.post, hosts, 2 * [f"/api/agent/actions/{action.pk}/approve"])
                assert sorted(replies) == [200, 409]
        assert len(sim.calls_to(Call.CREATE)) == len(waiting) == 2

        # Everything is cut off, and comes back by itself.
        redis_server.kill()
        own_postgres.restart()
        redis_server.start()
        with using(database):
            for host in hosts:
                host.show_that_it_runs()
            change_policy({"mode": "auto", "target_rate": 200}, "ada")
            assert hosts[1].post("/api/agent/messages", text="Back?") == 200
            assert answered("Back?") == 1
            until(lambda: Instance.objects.filter(phase="booting").count() == 4)

            # Two beats send twice the ticks, and only half of them may run.
            began, before = time.monotonic(), pings.count
            assert proofherd("backup", str(tmp_path / "live.gz"), home=hosts[0].home, **env).returncode == 0
            until(lambda: pings.count >= before + 6)
            assert pings.count - before <= 2 + (time.monotonic() - began) / (CYCLE_SECONDS * LEAST_GAP)
            assert set(Instance.objects.values_list("vast_id", flat=True)) == set(sim.rented)
            assert len(sim.calls_to(Call.CREATE)) == 4
