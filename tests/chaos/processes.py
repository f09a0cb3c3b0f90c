"""The real stack: web, two Celery workers and beat, on a PostgreSQL and a Redis of their own."""

import re
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psycopg
from psycopg.conninfo import conninfo_to_dict

from sim import wire
from sim.curio_db import PostgresCluster
from tests.support.command import MANAGE, PATIENCE_SECONDS, clean_env, proofherd, wait_for
from tests.support.loopback import free_port

QUEUES = ("monitor", "cycle")
CHILDREN = {"monitor": ["worker", "monitor"], "cycle": ["worker", "cycle"], "beat": ["beat"]}
SECONDS_A_STATEMENT = 0.002


class Processes:
    concurrent = True

    def __init__(self, folder, model, own_postgres, curio_postgres, redis):
        self.folder, self.model, self.postgres, self.redis = folder, model, own_postgres, redis
        self.curio_postgres, self.curio_url = curio_postgres, curio_postgres.new_database()
        self.cluster_db, self.url = PostgresCluster(self.curio_url), own_postgres.new_database()
        self.children, self.timers, self.crashes = {}, [], []
        self.database_up = self.broker_up = True
        self.unaged = 0
        self.turns = threading.Condition()
        self.allowed, self.waiting, self.busy = set(), {}, set()

    @contextmanager
    def running(self, trial):
        self.trial, self.port = trial, free_port()
        with ExitStack() as stack:
            stack.callback(self.cluster_db.close)
            # An address for each, so that the trial knows who is calling.
            apps = {name: wire.wsgi_app(partial(self._handle, name)) for name in (*CHILDREN, "web")}
            self.urls = {name: stack.enter_context(wire.serve(app)) for name, app in apps.items()}
            stack.callback(self._stop)
            self._start("web")
            self.web = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=None))
            self._await_web()
            made = proofherd("token", "op", "--role", "operator", home=self.folder / "home", DATABASE_URL=self.url)
            self.web.headers["Authorization"] = f"Bearer {made.stdout.strip()}"
            yield

    def _start(self, name):
        env = clean_env(
            self.folder / "home",
            PYTHONPATH=str(Path(MANAGE).parent),
            DJANGO_SETTINGS_MODULE="tests.chaos.settings",
            CHAOS_CLOCK=str(self.folder / "clock"),
            DATABASE_URL=self.url,
            REDIS_URL=self.redis.url,
            VAST_URL=self.urls[name],
            CURIO_DB_URL=self.curio_url,
            **(self.model.env if self.trial.with_model else {}),
        )
        web = [MANAGE, "serve", "--only", "web", "--port", str(self.port)]
        command = [sys.executable, *(web if name == "web" else ["-m", "proofherd.serve.child", *CHILDREN[name]])]
        with open(self.folder / f"{name}.log", "a") as log:
            self.children[name] = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def _await_web(self):
        def answers():
            with suppress(httpx.TransportError):
                return self.web.get("/healthz").is_success

        wait_for(answers, self._logs)

    def _logs(self):
        return "".join(f"\n--- {path.name}\n{path.read_text()[-3000:]}" for path in self.folder.glob("*.log"))

    def _stop(self):
        for timer in self.timers:
            timer.cancel()
        for name in list(self.children):
            self.children[name].terminate() if name == "web" else self.kill(name)
        self.children.pop("web").communicate()

    def _handle(self, name, request):
        if not (said := re.fullmatch(r"/trial/(\w+)/(\w+)", request.path)):
            with self.trial.lock:
                return self.trial.handle(name, request)
        if said[1] != "tick":
            with self.trial.lock:
                self.trial.passing(name, *said.groups())
            return wire.Reply("")
        with self.turns:
            if said[2] == "before":
                self.waiting[name] = mine = object()  # A killed worker's wait must not take its successor's turn.
                self.turns.wait_for(lambda: self.waiting.get(name) is not mine or name in self.allowed)
                if self.waiting.get(name) is mine:
                    self.allowed.remove(name)
            else:
                self.busy.discard(name)
                self.crashes += [name] if said[2] != "SUCCESS" and self.database_up else []
                self.turns.notify_all()
        return wire.Reply("")

    def run(self):
        """Let each worker take one tick, both at once, and wait until each has finished or died."""
        with self.turns:
            ticking = self.broker_up and "beat" in self.children
            self.busy = {name for name in QUEUES if ticking and name in self.children}
            self.allowed = set(self.busy)
            self.turns.notify_all()
            for timer in self.timers:
                timer.start()
            assert self.turns.wait_for(lambda: not self.busy, PATIENCE_SECONDS), f"{self.busy} hung: {self._logs()}"
        while self.timers:
            self.timers.pop().join()
        died = [name for name, child in self.children.items() if child.poll() is not None]
        assert not self.crashes + died, f"{self.crashes + died} crashed: {self._logs()}"

    def request(self, method, path, body):
        with suppress(httpx.TransportError):
            reply = self.web.request(method, path, json=body)
            return reply.status_code, reply.json()
        return 0, {}

    def rows(self, sql):
        with psycopg.connect(self.url) as connection:
            return connection.execute(sql).fetchall()

    def age_leases(self, seconds):
        self.unaged += seconds
        with suppress(psycopg.OperationalError):
            self.rows(f"UPDATE fleet_lease SET expires_at = expires_at - interval '{self.unaged} s' RETURNING 1")
            self.unaged = 0

    def kill(self, name):
        """`serve` watches over the web server, which is left to the in-process trials."""
        name = self.trial.rng.choice(QUEUES) if name == "worker" else name
        if name != "web" and (child := self.children.pop(name, None)):
            child.kill()
            child.communicate()
        with self.turns:
            if name == "beat":  # A worker with no tick in hand will now get none.
                self.busy, self.allowed = self.busy - self.allowed, set()
            self.waiting.pop(name, None)
            self.busy.discard(name)
            self.allowed.discard(name)
            self.turns.notify_all()

    def kill_within(self, statements):
        self.timers.append(threading.Timer(statements * SECONDS_A_STATEMENT, self.trial.kill, ["worker"]))

    def stop_database(self, statements):
        def crash():
            if self.database_up:
                self.database_up = False
                self.postgres.stop("immediate")

        self.timers.append(threading.Timer(statements * SECONDS_A_STATEMENT, crash))

    def stop_broker(self):
        self.broker_up = False
        self.redis.kill()

    def cut_curio(self, cut):
        name = conninfo_to_dict(self.curio_url)["dbname"]
        with psycopg.connect(self.curio_postgres.url(), autocommit=True) as connection:
            connection.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {not cut}")
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                f"WHERE datname = '{name}' AND application_name = 'proofherd'"
            )

    def revive(self):
        """What systemd would do. What has outlived its database or broker is not restarted."""
        if not self.database_up:
            self.postgres.start()
        if not self.broker_up:
            self.redis.start()
        self.database_up = self.broker_up = True
        for name in CHILDREN.keys() - self.children.keys():
            self._start(name)
