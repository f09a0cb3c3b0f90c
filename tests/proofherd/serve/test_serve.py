import http.client
import os
import re
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command

from proofherd.management.commands.serve import Command
from proofherd.web.api import api
from tests.support.command import PATIENCE_SECONDS, proofherd, quick_ticks, running, wait_for

# Nothing listens on port 1, so each pass meets an outage, which it must survive.
REQUIRED = {"VAST_API_KEY": "planted-vast-key", "CURIO_DB_URL": "postgresql://curio:planted-password@127.0.0.1:1/db"}
QUICK = quick_ticks(150)
TASKS = ("fleet.tasks.monitor", "agent.tasks.cycle")


def processes():
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = (line.split(maxsplit=3) for line in listing.splitlines())
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if not state.startswith("Z")}


@contextmanager
def serving(tmp_path, *options, count=3, **variables):
    log = tmp_path / "log"
    command = ("serve", "--port", "0", *options)
    with running(*command, home=tmp_path / "home", log=log, **{**REQUIRED, **variables}) as process:

        def logged(pattern, times=1):
            def found():
                assert process.poll() is None, log.read_text()
                return re.findall(pattern, log.read_text())[times - 1 :]

            return wait_for(found, log.read_text)[0]

        address = logged(r"is at (http://\S+)")
        children = {pid: command for pid, (parent, command) in processes().items() if parent == process.pid}
        assert len(children) == count
        yield SimpleNamespace(process=process, address=address, children=children, log=log, logged=logged)


def test_with_no_servers_it_ticks_at_once_serves_pages_and_stops_on_ctrl_c(tmp_path):
    with serving(tmp_path) as serve:
        assert httpx.get(f"{serve.address}/healthz", timeout=PATIENCE_SECONDS).json() == {"status": "ok"}
        for path in ("login", "static/admin/css/base.css", "static/ninja/swagger-ui-bundle.js"):
            assert httpx.get(f"{serve.address}/{path}", timeout=PATIENCE_SECONDS).status_code == 200, path
        wait_for((tmp_path / "home" / "fleet-performance.md").exists, serve.log.read_text)
        serve.process.send_signal(signal.SIGINT)
        assert serve.process.wait() == 0
    assert not serve.children.keys() & processes().keys()
    assert not re.search("Traceback|planted", serve.log.read_text())


def test_on_postgresql_and_redis_it_keeps_ticking_and_stops_on_sigterm(tmp_path, postgres_url, redis_url):
    with serving(tmp_path, DATABASE_URL=postgres_url, REDIS_URL=redis_url, **QUICK) as serve:
        for task in TASKS:
            serve.logged(rf"Task {task}\S+ succeeded", times=2)
        serve.process.terminate()
        assert serve.process.wait() == 0
    assert not serve.children.keys() & processes().keys()
    assert not {"proofherd.sqlite3", "broker"} & set(os.listdir(tmp_path / "home"))
    with psycopg.connect(postgres_url) as database:
        assert database.execute("SELECT 1 FROM django_migrations WHERE app = 'fleet'").fetchone()


@pytest.mark.slow
def test_when_one_process_dies_it_stops_the_rest_and_names_it(tmp_path):
    with serving(tmp_path) as serve:
        (pid,) = (pid for pid, command in serve.children.items() if command.endswith("worker cycle"))
        os.kill(pid, signal.SIGKILL)
        assert serve.process.wait() == 1
    assert "The cycle worker was ended by signal 9" in serve.log.read_text()
    assert not serve.children.keys() & processes().keys()


def test_killed_outright_it_leaves_no_orphan(tmp_path):
    with serving(tmp_path, **QUICK) as serve:
        for task in TASKS:
            serve.logged(rf"Task {task}\S+ succeeded")
        serve.process.kill()
        assert wait_for(lambda: not serve.children.keys() & processes().keys())


def test_a_busy_port_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        done = proofherd("serve", "--port", port, home=tmp_path / "home", **REQUIRED)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert f"port {port}: Address already in use" in line


def test_an_unreachable_broker_gets_one_line(tmp_path):
    done = proofherd("serve", "--port", "0", home=tmp_path / "home", REDIS_URL="redis://127.0.0.1:1", **REQUIRED)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "REDIS_URL" in line


def test_with_nothing_set_it_warns_once_prints_the_first_link_and_waits(tmp_path):
    with serving(tmp_path, VAST_API_KEY="", CURIO_DB_URL="", **QUICK) as serve:
        link = serve.logged(r"http://\S+#\w+")
        assert "Make the first login" in httpx.get(link, timeout=PATIENCE_SECONDS).text
        for task in TASKS:
            serve.logged(rf"Task {task}\S+ succeeded", times=2)
    log = serve.log.read_text()
    assert (log.count("VAST_API_KEY is not set"), log.count(link), "Traceback" in log) == (1, 1, False)
    assert not [file for file in (tmp_path / "home").glob("*.sqlite3*") if link[-32:].encode() in file.read_bytes()]


def status_of(address, method, target, headers=()):
    """Sends the target as it is written, which httpx would tidy."""
    with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as connection:
        connection.request(method, target, headers=dict(headers))
        return connection.getresponse().status


def test_the_worker_port_serves_the_workers_routes_and_nothing_else(tmp_path):
    with serving(
        tmp_path, "--only", "web", "--worker-port", "0", count=1, PROOFHERD_PUBLIC_URL="https://herd.example"
    ) as serve:
        assert "child web web " in str(serve.children)  # Alone, so it waits for no cycle worker.
        narrow = serve.logged(r"alone are on (http://127\.0\.0\.1:\d+)")
        token = proofherd("token", "test", "--role", "operator", home=tmp_path / "home").stdout.strip()
        operator = {"Authorization": f"Bearer {token}"}
        assert status_of(serve.address, "GET", "/api/machine-notes", operator) == 200
        assert status_of(narrow, "GET", "/healthz") == 200
        for path, methods in api.get_openapi_schema(path_prefix="/")["paths"].items():
            for method, operation in methods.items():
                status = status_of(narrow, method.upper(), re.sub(r"\{.*?\}", "1", path), operator)
                assert status == (401 if operation.get("tags") == ["worker"] else 404), path
        for target in (
            *("/", "/login", "/admin", "/admin/", "/setup/first", "/api/docs", "/static/proofherd.css", "//login"),
            *("/register/../login", "/register/%2e%2e/login", "/healthz/", "/healthz%0a", "/healthz%00", "/healthz;x"),
            *("/login?/healthz", "/login#/healthz", "/%ff", f"{serve.address}/login"),
        ):
            assert status_of(narrow, "GET", target, operator) == 404, target
        console = serve.address.removeprefix("http://")
        for name in ("Host", "X-Forwarded-Host", "X-Forwarded-Port", "X-Original-URL", "Script-Name", "Path-Info"):
            for value in (console, console.partition(":")[2], "/healthz"):
                assert status_of(narrow, "GET", "/login", {name: value}) == 404, name
        for scheme, status in (("https", 401), ("http", 301)):
            by_proxy = {"Host": "herd.example", "X-Forwarded-Proto": scheme}
            assert status_of(narrow, "POST", "/heartbeat", by_proxy) == status
        assert status_of(narrow, "POST", "/api/log-push", {"Content-Length": "1100000"}) == 413
    assert serve.process.returncode == 0


@pytest.mark.parametrize("typed", ["--only web --only beat", "--only web,beat", "--only=Web,beat,"])
def test_only_is_repeated_or_takes_a_list(typed):
    assert Command().create_parser("proofherd", "serve").parse_args(typed.split()).only == ["web", "beat"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--only workers", "choose from web, worker, beat"),
        ("--only=", "choose from web, worker, beat"),
        ("--only beat --worker-port 0", "add web to --only"),
        ("--worker-host 127.0.0.1", "needs --worker-port"),
    ],
)
def test_options_that_cannot_work_are_refused(typed, message):
    with pytest.raises((CommandError, ImproperlyConfigured), match=message):
        call_command("serve", *typed.split())
