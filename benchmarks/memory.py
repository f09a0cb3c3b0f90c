"""The memory of `serve`, memory and tables over a simulated month, and the time of `--help`. Linux only."""

import argparse
import gc
import re
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from benchmarks import crowd
from sim.clock import ManualClock
from sim.curio_db import PostgresCluster
from sim.simulator import Simulator, VastSettings
from tests.support.command import address_in, proofherd, running, wait_for
from tests.support.model import ScriptedModel, follow

LIMIT_MB, FLAT_MB = 700, 10
FLEET, DAYS, COARSE_MINUTES, FINE_HOURS = 3, 30, 480, 3


def serve(postgres, home):
    """Measure the real `serve`, after a cycle and an operator's diagnosis have each called the model."""
    began = datetime.now(UTC) - timedelta(hours=1)
    cluster_url = postgres.new_database()
    simulator = Simulator(PostgresCluster(cluster_url), ManualClock(began), demand=450, vast=VastSettings(pacing=False))
    simulator.advance(hours=1)
    with simulator.serve() as url, _model() as model:
        env = {"home": home / "home", "VAST_URL": url, "VAST_API_KEY": simulator.api_key, **model.env}
        env |= {"CURIO_DB_URL": cluster_url, "DATABASE_URL": postgres.new_database()}
        for command in ("migrate", "policy mode=auto image=example/worker:1", "token benchmark --role operator"):
            done = proofherd(*command.split(), **env)
            assert not done.returncode, done.stderr
        headers, log = {"Authorization": f"Bearer {done.stdout.strip()}"}, home / "log"
        with running("serve", "--port", "0", log=log, **env) as process:
            address = address_in(log)
            wait_for(lambda: len(model.requests) > 1 and simulator.rented, log.read_text)
            _footprint(process.pid, f"After a cycle that rented {len(simulator.rented)} through the model")
            model.default = "It is still booting."
            diagnose = f"{address}/api/instances/{min(simulator.rented)}/diagnose"
            assert httpx.post(diagnose, headers=headers, timeout=120).raise_for_status().json()["model_calls"]
            for path in ("login", "metrics"):
                httpx.get(f"{address}/{path}", headers=headers).raise_for_status()
            return _footprint(process.pid, "After an operator's diagnosis") < LIMIT_MB


def month(postgres, home):
    """Run a month in one process, with the simulator. Work comes for 14 hours a day, so the fleet comes and goes."""
    crowd.set_up_django(postgres.new_database())
    from django.conf import settings

    herd, resident = crowd.working_fleet(FLEET), {}
    herd.sim.set_demand(lambda hour: 52 * FLEET * (hour % 24 < 14))
    with _model() as model:
        settings.MODEL, settings.MODEL_URL, settings.CELERY_APP = model.env["PROOFHERD_MODEL"], model.url, ""
        for day in range(1, DAYS + 1):
            herd.run(hours=24, every=COARSE_MINUTES)
            calls = len(model.requests)
            model.requests.clear()
            herd.sim.calls.clear()
            gc.collect()
            resident[day] = _megabytes("self")["Rss"]
            print(f"Day {day}: {resident[day]:.1f} MB resident, {calls} model calls", flush=True)
        before = _rows()
        herd.run(hours=FINE_HOURS)
        assert not model.rejected
    print(f"{f'A day, from {FINE_HOURS} h of cycles 5 minutes apart':<44}{'rows':>8}{'kB':>8}{'rows held':>11}")
    for table, rows in _rows().items():
        if new := [size for key, size in rows.items() if key not in before[table]]:
            print(f"{table:<44}{len(new) * 24 / FINE_HOURS:8.0f}{sum(new) * 24 / FINE_HOURS / 1000:8.1f}{len(rows):11}")
    return resident[DAYS] - resident[DAYS // 3] < FLAT_MB


def help_time(postgres, home):
    times = []
    for _ in range(10):
        start = time.perf_counter()
        proofherd("--help", home=home / "home").check_returncode()
        times.append(time.perf_counter() - start)
    print(f"proofherd --help, ten times: {min(times):.2f} to {max(times):.2f} s")
    return max(times) < 1


def main():
    parts = {"serve": serve, "month": month, "help": help_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    with crowd.postgres() as postgres, tempfile.TemporaryDirectory() as home:
        met = part(postgres, Path(home))
    print("The target is met." if met else "The target is MISSED.")
    return not met


@contextmanager
def _model():
    with ScriptedModel() as model:
        model.default = lambda request: follow(request) if "tools" in request else "The fleet has followed demand."
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield model
        model.shutdown()


def _footprint(root, when):
    """Print each process, and return the sum of PSS, which counts a shared page once."""
    print(f"{when}\n{'MB':<30}{'RSS':>6}{'PSS':>6}")
    family, rss, pss = [root], 0, 0
    for pid in family:
        family += [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
        sizes, words = _megabytes(pid), Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        rss, pss = rss + sizes["Rss"], pss + sizes["Pss"]
        print(f"{' '.join(words[2:])[-28:]:<30}{sizes['Rss']:6.0f}{sizes['Pss']:6.0f}")
    print(f"{'all':<30}{rss:6.0f}{pss:6.0f}", flush=True)
    return pss


def _megabytes(pid):
    found = re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text())
    return {name: int(size) * 1024 / 1e6 for name, size in found}


def _rows():
    """Each table's rows, by key, with their stored sizes in bytes. Indexes are left out."""
    from django.apps import apps
    from django.db import connection

    found = {}
    for model in apps.get_models(include_auto_created=True):
        meta, cursor = model._meta, connection.cursor()
        size = " + ".join(f'COALESCE(pg_column_size("{field.column}"), 0)' for field in meta.concrete_fields)
        cursor.execute(f'SELECT "{meta.pk.column}", 28 + {size} FROM {meta.db_table}')  # A row's header and pointer.
        found[meta.db_table] = dict(cursor.fetchall())
    return found


if __name__ == "__main__":
    sys.exit(main())
