"""A pytest plugin that runs a PostgreSQL of the tests' own, on a free loopback port."""

import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import psycopg
import pytest

from tests.support.loopback import free_port

PLACES = ("/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin")
PASSWORD = "test-only-password"


def find_binaries():
    folders = [folder for place in PLACES for folder in sorted(glob(place), reverse=True)]
    search = os.pathsep.join([os.environ.get("PATH", ""), *folders])
    server = shutil.which("postgres", path=search)
    return server and Path(server).resolve().parent


class PostgresServer:
    def __init__(self, binaries, home):
        self.binaries, self.home = binaries, home
        self.numbers = itertools.count(1)
        self.account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (home / "password").write_text(PASSWORD)
        (home / "password").chmod(0o644)
        self._run("initdb", "-U", "postgres", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        self.port = free_port()

    def url(self, database="postgres"):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"test_{next(self.numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off -c full_page_writes=off"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def restart(self):
        self.stop()
        self.start()

    def _run(self, program, *arguments):
        command = [self.binaries / program, "-D", self.home / "data", *arguments]
        environment = {**os.environ, "LC_ALL": "C"}
        done = subprocess.run(command, cwd=self.home, env=environment, capture_output=True, text=True, **self.account)
        if done.returncode:
            log = self.home / "log"
            pytest.fail(f"{program} failed: {done.stderr}{log.read_text() if log.exists() else ''}")


@contextmanager
def temporary_server(binaries):
    # Not tmp_path, which an unprivileged server could not enter.
    with tempfile.TemporaryDirectory(prefix="proofherd-postgres-") as home:
        server = PostgresServer(binaries, Path(home))
        server.start()
        try:
            yield server
        finally:
            if (server.home / "data/postmaster.pid").exists():
                server.stop()


def _serving():
    binaries = find_binaries()
    if not binaries:
        pytest.skip("PostgreSQL is missing: run `apt-get install postgresql` or `brew install postgresql`")
    with temporary_server(binaries) as server:
        yield server


postgres = pytest.fixture(_serving, scope="session", name="postgres")
own_postgres = pytest.fixture(_serving, name="own_postgres")  # for a test that restarts it


@pytest.fixture
def postgres_url(postgres):
    """The URL of a new, empty database."""
    return postgres.new_database()
