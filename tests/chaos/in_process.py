"""The manager in this process, on SQLite. A death is an exception after which no statement reaches the database."""

import json
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

from django.db import OperationalError, connection, connections
from django.db.models import F
from django.test import Client

from agent import cycle
from curio import CurioError
from fleet import monitor
from fleet.models import Lease, Role, Token
from sim import wire
from sim.curio_db import SqliteCluster, SqliteDatabase
from tests.chaos import wiring
from tests.chaos.clock import HostClock

_running = []


def connect():
    return _running[-1].outside


class Killed(BaseException):
    pass


class CuttableDatabase(SqliteDatabase):
    cut = False

    def query(self, sql, params=()):
        if self.cut:
            raise CurioError("Cannot read Curio's database (connection refused): check that it is running")
        return super().query(sql, params)


class InProcess:
    concurrent = False

    def __init__(self, folder, settings, model):
        self.folder, self.settings, self.model = folder, settings, model
        self.cluster_db, self.curio = SqliteCluster(folder / "curio.db"), CuttableDatabase(folder / "curio.db")
        self.connection = connections["default"]  # The model's thread borrows it, while this one waits for a reply.
        self.doom = None  # so many more statements, and then this error
        self.dead, self.database_up, self.broker_up = False, True, True

    @contextmanager
    def running(self, trial):
        self.trial, self.clock = trial, HostClock(self.folder / "clock")
        self.settings.CLOCK, self.settings.CONNECT, self.settings.HOME = self.clock, f"{__name__}.connect", self.folder
        self.settings.MODEL = self.settings.MODEL if trial.with_model else ""
        self.client = Client(headers={"Authorization": f"Bearer {Token(name='op', role=Role.OPERATOR).mint()}"})
        self._start()
        _running.append(self)
        self.connection.inc_thread_sharing()
        try:
            yield
        finally:
            self.connection.dec_thread_sharing()
            _running.pop()
            self.cluster_db.close()
            self.clock.close()

    def _start(self):
        transport = wire.InProcessTransport(wire.wsgi_app(self._send))
        tell = partial(self.trial.passing, "worker")
        self.outside = wiring.outside(self.trial.sim.url, self.curio, self.clock, tell, transport)
        self.dead = False

    def _send(self, request):
        if self.dead:
            raise Killed
        return self.trial.handle("worker", request)

    def run(self):
        """One tick of each queue."""
        for task in (monitor.run, cycle.run) if self.broker_up else ():
            with self._mortal():
                task(self.outside)

    def request(self, method, path, body):
        """The status and reply, or (0, {}) if the web server or its database died first."""
        with self._mortal():
            reply = self.client.generic(method, path, json.dumps(body), "application/json")
            return reply.status_code, reply.json()
        return 0, {}

    @contextmanager
    def _mortal(self):
        with suppress(Killed), connection.execute_wrapper(self._execute):
            try:
                yield
            except OperationalError:
                if self.database_up:
                    raise
        if self.dead:
            self._start()

    def _execute(self, execute, sql, params, many, context):
        if self.doom:
            left, strike = self.doom
            self.doom = (left - 1, strike) if left else strike()
        if "SAVEPOINT" in sql:  # What is rolled back here would have been by the database.
            return execute(sql, params, many, context)
        if self.dead:
            raise Killed
        if not self.database_up:
            raise OperationalError("server closed the connection unexpectedly")
        return execute(sql, params, many, context)

    def rows(self, sql):
        with self.connection.cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def age_leases(self, seconds):
        mine, connections["default"] = connections["default"], self.connection
        Lease.objects.update(expires_at=F("expires_at") - timedelta(seconds=seconds))
        connections["default"] = mine

    def kill(self, process):
        self.dead = process != "beat"
        self.broker_up = process != "beat"

    def kill_within(self, statements):
        self.doom = statements, partial(self.trial.kill, "worker")

    def stop_database(self, statements):
        self.doom = statements, partial(setattr, self, "database_up", False)

    def stop_broker(self):
        self.broker_up = False

    def cut_curio(self, cut):
        self.curio.cut = cut

    def revive(self):
        """What systemd would do."""
        self.doom, self.database_up, self.broker_up = None, True, True
