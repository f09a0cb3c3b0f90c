import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import psycopg

from tests.support.command import proofherd, running, wait_for

# Nothing listens on port 1, so each pass meets an outage, which it must survive.
REQUIRED = {"VAST_API_KEY": "planted-vast-key", "CURIO_DB_URL": "postgresql://curio:planted-password@127.0.0.1:1/db"}
TASKS = ("fleet.tasks.monitor", "agent.tasks.cycle")


def processes():
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = (line.split(maxsplit=3) for line in listing.splitlines())
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if not state.startswith("Z")}


@contextmanager
def serving(tmp_path, **variables):
    log = tmp_path / "log"
    with running("serve", "--port", "0", home=tmp_path / "home", log=log, **{**REQUIRED, **variables}) as process:

        def logged(pattern, times=1):
            def found():
                assert process.poll() is None, log.read_text()
                return re.findall(pattern, log.read_text())[times - 1 :]

            return wait_for(found, log.read_text)[0]

        address = logged(r"is at (http://\S+)")
        children = {pid: command for pid, (parent, command) in processes().items() if parent == process.pid}
        assert len(children) == 3
        yield SimpleNamespace(process=process, address=address, children=children, log=log, logged=logged)


def test_with_no_servers_it_ticks_at_once_serves_pages_and_stops_on_ctrl_c(tmp_path):
    with serving(tmp_path) as serve:
        assert httpx.get(f"{serve.address}/healthz").json() == {"status": "ok"}
        for path in ("login", "static/admin/css/base.css", "static/ninja/swagger-ui-bundle.js"):
            assert httpx.get(f"{serve.address}/{path}").status_code == 200, path
        wait_for((tmp_path / "home" / "fleet-performance.md").exists, serve.log.read_text)
        serve.process.send_signal(signal.SIGINT)
        assert serve.process.wait() == 0
    assert not serve.children.keys() & processes().keys()
    assert not re.search("Traceback|planted", serve.log.read_text())


def test_on_postgresql_and_redis_it_keeps_ticking_and_stops_on_sigterm(tmp_path, postgres_url, redis_url):
    fast = {"DJANGO_SETTINGS_MODULE": "tests.proofherd.fast_settings"}
    with serving(tmp_path, DATABASE_URL=postgres_url, REDIS_URL=redis_url, **fast) as serve:
        for task in TASKS:
            serve.logged(rf"Task {task}\S+ succeeded", times=2)
        serve.process.terminate()
        assert serve.process.wait() == 0
    assert not serve.children.keys() & processes().keys()
    assert not {"proofherd.sqlite3", "broker"} & set(os.listdir(tmp_path / "home"))
    with psycopg.connect(postgres_url) as database:
        assert database.execute("SELECT 1 FROM django_migrations WHERE app = 'fleet'").fetchone()


def test_when_one_process_dies_it_stops_the_rest_and_names_it(tmp_path):
    with serving(tmp_path) as serve:
        (pid,) = (pid for pid, command in serve.children.items() if command.endswith("worker cycle"))
        os.kill(pid, signal.SIGKILL)
        assert serve.process.wait() == 1
    assert "The cycle worker was ended by signal 9" in serve.log.read_text()
    assert not serve.children.keys() & processes().keys()


def test_killed_outright_it_leaves_no_orphan(tmp_path):
    with serving(tmp_path, DJANGO_SETTINGS_MODULE="tests.proofherd.fast_settings") as serve:
        for task in TASKS:
            serve.logged(rf"Task {task}\S+ succeeded", times=2)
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
    fast = {"DJANGO_SETTINGS_MODULE": "tests.proofherd.fast_settings"}
    with serving(tmp_path, VAST_API_KEY="", CURIO_DB_URL="", **fast) as serve:
        link = serve.logged(r"http://\S+#\w+")
        assert "Make the first login" in httpx.get(link).text
        for task in TASKS:
            serve.logged(rf"Task {task}\S+ succeeded", times=2)
    log = serve.log.read_text()
    assert (log.count("VAST_API_KEY is not set"), log.count(link), "Traceback" in log) == (1, 1, False)
    assert not [file for file in (tmp_path / "home").glob("*.sqlite3*") if link[-32:].encode() in file.read_bytes()]
