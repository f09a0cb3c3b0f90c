"""docker-compose.yml's own commands and health checks, as local processes. No container is involved."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.server import HTTPServer
from pathlib import Path

import httpx
import psycopg
import pytest
import yaml

from proofherd.serve.child import GRACE_SECONDS
from sim.clock import ScaledClock
from sim.curio_db import PostgresCluster
from sim.simulator import Machine, Simulator
from tests.fleet.operator.test_notices import Hook
from tests.support.command import PATIENCE_SECONDS, clean_env, wait_for
from tests.support.loopback import free_port

ROOT = Path(__file__).resolve().parents[3]
OURS = ("web", "worker", "beat")
VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*)|:\?[^}]*)\}")


def services(**variables):
    """As Compose reads them. A variable with no default must be given."""
    text = (ROOT / "docker-compose.yml").read_text()
    filled = VARIABLE.sub(lambda use: str(variables.get(use[1], use[2]) if use[2] else variables[use[1]]), text)
    return yaml.safe_load(filled)["services"]


def healthy(service, env, *more):
    kind, *command = service["healthcheck"]["test"]
    assert kind == "CMD"
    command[1:1] = more
    return subprocess.run(command, env=env, capture_output=True, timeout=PATIENCE_SECONDS).returncode == 0


@contextmanager
def started(command, env, log):
    with open(log, "w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def webhook():
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.status, server.got, server.tries = 200, [], 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_nothing_is_open_to_the_network_runs_as_root_or_has_a_default_password():
    found = services(POSTGRES_PASSWORD="typed")
    ports = {name: service["ports"] for name, service in found.items() if "ports" in service}
    assert ports == {"web": ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]}
    assert found["postgres"]["environment"]["POSTGRES_PASSWORD"] == "typed"
    assert not re.search(r"PASSWORD:-", (ROOT / "docker-compose.yml").read_text())
    assert re.findall(r"^USER (\S+)", (ROOT / "Dockerfile").read_text(), re.M) == ["10001:10001"]
    for name in OURS:
        assert found[name]["volumes"] == [f"home:{found[name]['environment']['PROOFHERD_HOME']}"]
        assert int(found[name]["stop_grace_period"].removesuffix("s")) > GRACE_SECONDS


@pytest.mark.slow
def test_compose_accepts_the_file_and_demands_a_password(tmp_path):
    if not (program := shutil.which("docker-compose")):
        pytest.skip("Needs docker-compose, version 2 or later, on PATH. It needs no engine.")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    example = (ROOT / ".env.example").read_text()

    def config(settings):
        (tmp_path / ".env").write_text(settings)
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}
        return subprocess.run([program, "config"], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert "set it in .env" in config(example).stderr
    done = config(example.replace("POSTGRES_PASSWORD=", "POSTGRES_PASSWORD=typed"))
    assert (done.returncode, done.stderr) == (0, "")
    its, ours = yaml.safe_load(done.stdout)["services"], services(POSTGRES_PASSWORD="typed")
    assert its.keys() == {*OURS, "postgres", "redis"}
    for name in OURS:
        assert its[name]["command"] == shlex.split(ours[name]["command"])
        assert its[name]["healthcheck"]["test"] == ours[name]["healthcheck"]["test"]


@pytest.mark.slow
def test_its_commands_started_together_run_a_cycle_and_send_an_alert_and_each_check_can_fail(tmp_path, postgres):
    console, for_workers, redis_port = free_port(), free_port(), str(free_port())
    found = services(POSTGRES_PASSWORD="unused", CONSOLE_PORT=console, WORKER_PORT=for_workers)
    home, ours, curios = tmp_path / "home", postgres.new_database(), postgres.new_database()
    now = datetime.now(UTC)
    clock = ScaledClock(now - timedelta(hours=1), time.time(), 1)
    sim = Simulator(PostgresCluster(curios), clock, demand=100, machines=[Machine(1), Machine(2)])
    sim.clock = ScaledClock(now, now, 1)  # An hour of demand has passed with no worker, which is worth an alert.
    sim.sync()

    def logs():
        return "".join(log.read_text() for log in tmp_path.glob("*.log"))

    with ExitStack() as stack:
        stack.enter_context(closing(sim.db))
        hook = stack.enter_context(webhook())
        # What Compose's network and volume would supply.
        local = {"PROOFHERD_HOME": str(home), "DATABASE_URL": ours, "REDIS_URL": f"redis://127.0.0.1:{redis_port}/0"}
        assert all(found[name]["environment"].keys() == local.keys() for name in OURS)
        env = clean_env(
            home,
            **local,
            PATH=os.pathsep.join([str(Path(sys.executable).parent), str(postgres.binaries), os.environ["PATH"]]),
            PGPORT=str(postgres.port),
            VAST_URL=stack.enter_context(sim.serve()),
            VAST_API_KEY=sim.api_key,
            CURIO_DB_URL=curios,
            PROOFHERD_NOTIFY=f"json://127.0.0.1:{hook.server_port}/hook",
        )

        assert not healthy(found["postgres"], {**env, "PGPORT": redis_port})
        assert not healthy(found["redis"], env, "-p", redis_port)
        assert not healthy(found["web"], env)
        redis = [*found["redis"]["command"], "--bind", "127.0.0.1", "--port", redis_port]
        stack.enter_context(started(redis, env, tmp_path / "redis.out"))
        wait_for(lambda: healthy(found["redis"], env, "-p", redis_port))
        assert healthy(found["postgres"], env)

        running = {}
        for name in OURS:
            command = shlex.split(found[name]["command"].replace("0.0.0.0", "127.0.0.1"))
            running[name] = stack.enter_context(started(command, env, tmp_path / f"{name}.log"))

        def done():
            assert all(process.poll() is None for process in running.values()), logs()
            return hook.got and len(list(home.glob("pulse/*"))) == 4 and "Proofherd is at" in logs()

        wait_for(done, logs)
        assert hook.got[0]["title"].startswith("Proofherd: ")
        assert (home / "fleet-performance.md").exists()
        with psycopg.connect(ours) as database:
            assert database.execute("SELECT cycled_at FROM fleet_status").fetchone()[0] > now
            assert database.execute("SELECT count(*) FROM django_migrations WHERE app = 'agent'").fetchone() == (1,)
        assert all(healthy(found[name], env) for name in OURS)
        assert httpx.post(f"http://127.0.0.1:{for_workers}/heartbeat", trust_env=False).status_code == 401
        assert httpx.get(f"http://127.0.0.1:{for_workers}/login", trust_env=False).status_code == 404

        for name in ("beat", "worker"):
            running[name].send_signal(signal.SIGTERM)
        assert [running[name].wait() for name in ("beat", "worker")] == [0, 0]
        assert "Traceback" not in logs()
        for pulse in ("beat", "cycle"):
            os.utime(home / "pulse" / pulse, 2 * (time.time() - 3600,))
        with psycopg.connect(postgres.url(), autocommit=True) as server:
            server.execute(f"DROP DATABASE {ours.rpartition('/')[2]} WITH (FORCE)")
        assert not any(healthy(found[name], env) for name in OURS)
