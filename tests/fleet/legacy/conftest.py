import sqlite3
from io import StringIO

import pytest
from django.core.management import call_command

from fleet.models import Token
from tests.fleet.api.conftest import Caller

LIFE = (
    "uuid TEXT PRIMARY KEY, label TEXT, runner_id INTEGER UNIQUE, state TEXT, min_rate REAL, registered_at TIMESTAMP,"
    "param_done_at TIMESTAMP, bench_done_at TIMESTAMP, bench_rate REAL, killed_at TIMESTAMP, kill_reason TEXT"
)
HARDWARE = (
    ", vast_id INTEGER, host_id INTEGER, machine_id INTEGER, gpu_name TEXT, num_gpus INTEGER, dph_total REAL,"
    "geolocation TEXT, cpu_name TEXT, cpu_ram_mb INTEGER, gpu_ram_mb INTEGER, ssh_cmd TEXT, public_ip TEXT"
)
NOTES = "id INTEGER PRIMARY KEY, machine_id INTEGER, note TEXT, author TEXT, created_at TIMESTAMP"
LONG_AGO = "2024-03-01 10:00:00"


class StateFile:
    """A state.db as a killed Go manager leaves it: every row is in the WAL alone until `close`."""

    def __init__(self, path, old=False):
        path.parent.mkdir(exist_ok=True)
        self.path, self.key, self.runners = path, "host_id" if old else "machine_id", 0
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(f"""
            PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
            CREATE TABLE counters (key TEXT PRIMARY KEY, value INTEGER);
            CREATE TABLE instances ({LIFE}{"" if old else HARDWARE});
            CREATE TABLE bad_hosts ({self.key} TEXT PRIMARY KEY, reason TEXT, added_at TIMESTAMP);
            CREATE TABLE host_perf ({self.key} INTEGER, gpu_name TEXT, num_gpus INTEGER, bench_rate REAL,
                cpu_ram_mb INTEGER, measured_at TIMESTAMP, PRIMARY KEY ({self.key}, gpu_name, num_gpus));
            {"" if old else f"CREATE TABLE machine_notes ({NOTES});"}
        """)

    def put(self, table, **row):
        self.db.execute(
            f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
        )

    def rental(self, number, state="running", **more):
        self.runners += 1
        row = {"uuid": f"uuid-{self.runners}", "label": f"C.{number}", "runner_id": self.runners, "state": state}
        self.put("instances", **{**row, "min_rate": 30, "registered_at": LONG_AGO, **more})

    def bad_host(self, machine, reason="Overheats", added_at=LONG_AGO):
        self.put("bad_hosts", **{self.key: machine}, reason=reason, added_at=added_at)

    def benchmark(self, machine, rate, **more):
        row = {self.key: machine, "gpu_name": "RTX 4090", "num_gpus": 1, "bench_rate": rate, "measured_at": LONG_AGO}
        self.put("host_perf", **{**row, **more})

    def note(self, machine, note, author="operator", created_at=LONG_AGO, **more):
        self.put("machine_notes", machine_id=machine, note=note, author=author, created_at=created_at, **more)

    def close(self):
        self.db.close()


def import_legacy(path, *options):
    out = StringIO()
    call_command("import_legacy", str(path), *options, stdout=out)
    return out.getvalue()


@pytest.fixture
def state(tmp_path):
    made = StateFile(tmp_path / "old manager?mode=rw#1 %41" / "state.db")
    yield made
    made.close()


@pytest.fixture
def operator(db):
    return Caller(Token(name="ada", role="operator").mint())
