"""Many workers report through the real `serve`, on SQLite and on PostgreSQL. Each line is counted at both ends."""

import argparse
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import quantiles

from benchmarks import crowd
from sim.curio_db import SqliteCluster
from tests.support.command import address_in, running
from worker import web
from worker.logs import Log
from worker.manager import Manager
from worker.settings import Settings, Timing

SOURCES = ("curio", "cuzk")
LINES_A_SECOND = 1  # from each worker, at the real cadence
DRAIN_SECONDS = 300  # A line that has not arrived by then counts as lost.
LINE = "{} {} 2026-01-05T01:02:03.456Z INFO harmonytask harmonytask/task_type_handler.go:210 Beginning work on a task"


class Reporter:
    """The supervisor's own client and log queue, with made-up lines and status."""

    def __init__(self, env, pace, folder):
        timing = {"HEARTBEAT": Timing.heartbeat / pace, "RETRY": Timing.retry / pace}
        self.settings = Settings(env | {f"SUPERVISOR_{name}_SECONDS": str(value) for name, value in timing.items()})
        self.log = Log(folder / f"{self.settings.name}.log", env)
        self.pace, self.lines, self.beats = pace, 0, 0

    def describe(self):
        self.beats += 1
        status = {"beat": self.beats, "counters": {"total_completed": self.beats}, "jobs": [LINE] * 8}
        return {"progress": 1, "cuzk": status, "curio_version": "", "curio_running": True}

    def work(self, seconds):
        time.sleep(Random(self.settings.label).uniform(0, self.settings.timing.heartbeat))
        Manager(self.settings, self.log).start(self.describe)
        for _ in range(seconds):
            for _ in range(LINES_A_SECOND * self.pace):
                self.log.write(LINE.format(self.settings.name, self.lines), SOURCES[self.lines % len(SOURCES)])
                self.lines += 1
            time.sleep(1)


def report_for(envs, pace, seconds, folder):
    """Run this in a process of its own, since a supervisor's threads never end."""
    replies, waits, heard, delivered, call, lock = Counter(), [], {}, [], web.call, threading.Lock()

    def timed(url, body, headers):
        began, outcome = time.monotonic(), url.rpartition("/")[2]
        try:
            reply = call(url, body, headers)
        except web.FAILURES as error:
            outcome = f"failed: {error}"
            raise
        finally:
            with lock:
                replies[outcome] += 1
                waits.append(time.monotonic() - began)
        if outcome == "heartbeat":
            heard[headers["Authorization"].split()[1]] = json.loads(body)["cuzk"]["beat"]
        delivered.append(body.count(LINE[-20:].encode()) if outcome == "log-push" else 0)
        return reply

    web.call, began = timed, time.monotonic()
    reporters = [Reporter(env, pace, folder) for env in envs]
    with ThreadPoolExecutor(len(reporters)) as pool:
        list(pool.map(lambda reporter: reporter.work(seconds), reporters))
    lines = {reporter.settings.name: reporter.lines for reporter in reporters}
    deadline = time.monotonic() + DRAIN_SECONDS
    while sum(delivered) < sum(lines.values()) and time.monotonic() < deadline:
        time.sleep(0.5)
    with lock:
        return lines, dict(heard), Counter(replies), list(waits), time.monotonic() - began


def web_cpu(serve):
    """The web server's CPU time in seconds. It works only on Linux."""
    children = (
        Path(f"/proc/{pid}") for pid in subprocess.check_output(["pgrep", "-P", str(serve.pid)]).decode().split()
    )
    [server] = (child for child in children if b"\0web\0" in (child / "cmdline").read_bytes())
    return sum(map(int, (server / "stat").read_text().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


def measure(simulator, url, place, pace, seconds, folder):
    from django.conf import settings

    from fleet.models import Instance, LogLine
    from fleet.models.access import digest
    from proofherd.db import backup
    from tests.support.databases import using

    clock, log = simulator.clock, folder / "serve.log"
    shared = {"start": clock.start.isoformat(), "real_start": clock.real_start, "speed": 1}
    env = {
        "DJANGO_SETTINGS_MODULE": "benchmarks.heartbeats_settings",
        "PROOFHERD_DEMO": json.dumps({**shared, "url": url, "key": simulator.api_key}),
        "DATABASE_URL": place or "",
    }
    (folder / "curio.sqlite3").symlink_to(settings.HOME / "curio.db")
    with using(place or folder):
        backup.restore(settings.HOME / "fleet.gz")
        with (
            running("serve", "--port", "0", home=folder, log=log, **env) as serve,
            get_context("spawn").Pool(1) as pool,
        ):
            address = address_in(log)
            envs = [
                contract.env | {"PROOFHERD_URL": address, "VAST_CONTAINERLABEL": f"C.{id}"}
                for id, contract in simulator.rented.items()
            ]
            before = web_cpu(serve)
            lines, heard, replies, waits, took = pool.apply(report_for, (envs, pace, seconds, folder))
            cpu = web_cpu(serve) - before
        stored = Counter(LogLine.objects.filter(source__in=SOURCES).values_list("instance__label", "text").iterator())
        beats = dict(Instance.objects.values_list("token_hash", "cuzk__beat"))
    sent = {(name, LINE.format(name, number)) for name, count in lines.items() for number in range(count)}
    lost, served = len(sent - stored.keys()), log.read_text()
    current = sum((beats[digest(token)] or 0) >= beat for token, beat in heard.items())
    passes, cycles = (len(re.findall(rf"tasks\.{task}\S+ succeeded", served)) for task in ("monitor", "cycle"))
    percentiles = quantiles(waits, n=100, method="inclusive")
    print(
        f"{'PostgreSQL' if place else 'SQLite'}, {len(envs)} workers at {pace}× for {took:.0f} s"
        f" (load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)\n"
        f"  lines: {len(sent):,} sent, {lost} lost, {stored.total() - len(sent) + lost} extra\n"
        f"  workers whose last heartbeat is stored: {current}\n"
        f"  requests: {dict(replies)}\n"
        f"  reply, ms: median {1000 * percentiles[49]:.0f}, p99 {1000 * percentiles[98]:.0f},"
        f" slowest {1000 * max(waits):.0f}; the web server's CPU, {1000 * cpu / len(waits):.1f}\n"
        f"  meanwhile: {passes} monitor ticks, {cycles} cycle ticks, {served.count('Traceback')} tracebacks,"
        f" {served.count('database is locked')} times locked",
        flush=True,
    )
    return not lost and current == len(envs) and passes and cycles and "Traceback" not in served


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=60, help="for which each worker writes lines")
    parser.add_argument("--pace", type=int, nargs="+", default=[1, 3], help="times the real cadence")
    options = parser.parse_args()
    crowd.set_up_django()
    from django.conf import settings
    from django.db import transaction

    from proofherd.db import backup
    from sim.clock import ScaledClock

    with transaction.atomic():  # One commit is quicker than thousands.
        herd = crowd.working_fleet(options.workers, SqliteCluster(settings.HOME / "curio.db"), idle=True)
    backup.save(settings.HOME / "fleet.gz")
    simulator, held = herd.sim, []
    simulator.set_demand(50 * options.workers)
    simulator.clock = ScaledClock(simulator.clock.now(), time.time(), 1)
    with crowd.postgres() as postgres, simulator.serve() as url:
        for pace in options.pace:
            for place in (None, postgres.new_database()):
                (folder := settings.HOME / f"case-{len(held)}").mkdir()
                held.append(measure(simulator, url, place, pace, options.seconds, folder))
    return not all(held)


if __name__ == "__main__":
    sys.exit(main())
