"""What a monitor pass and a cycle cost, with both databases on PostgreSQL. Linux only, as CPU time comes from /proc."""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

import psycopg

import curio
from benchmarks import crowd, history
from sim.curio_db import PostgresCluster

PROOFS_AN_HOUR = 50  # for each instance
CASES = {100: (10_000_000, 1_000_000), 10: (1_000_000,)}  # instances: rows of history
WARM_UP, MINUTES = 10, 20  # The minutes measured include the turn of an hour.
GROUPING = "SELECT completed_by_host_and_port, COUNT(*) FROM {}.harmony_task_history GROUP BY 1"


class Stopwatch:
    """Adds up wall time, and the CPU time of this process and of the PostgreSQL backends given, in ms."""

    def __init__(self, *backends):
        self.backends, self.wall, self.cpu = backends, 0, 0

    def _cpu(self):
        theirs = (int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in self.backends)
        return time.process_time() + sum(theirs) / 1e9

    def timing(self, function):
        def timed(*arguments, **options):
            cpu, wall = self._cpu(), time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                self.wall += 1000 * (time.perf_counter() - wall)
                self.cpu += 1000 * (self._cpu() - cpu)

        return timed

    def take(self):
        taken, self.wall, self.cpu = (self.wall, self.cpu), 0, 0
        return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="a scratch server on this machine, to keep the history in")
    given = parser.parse_args().postgres
    with nullcontext() if given else crowd.postgres() as server:
        url = given or server.url()
        curio_url, found = _database(url, "bench_curio"), {}
        with psycopg.connect(curio_url, autocommit=True) as connection:
            for instances, sizes in CASES.items():
                for rows in sizes:
                    history.build(connection, _schema(instances, rows), rows, PROOFS_AN_HOUR * instances)
                connection.execute("DROP SCHEMA IF EXISTS curio CASCADE")
                ours = _database(url, "bench_ours", fresh=True)
                with ProcessPoolExecutor(1, get_context("spawn")) as process:  # Django is set up once in a process.
                    found |= process.submit(measure, instances, ours, curio_url).result()
            return report(found, _grouping(connection, _schema(100, 10_000_000)))


def measure(instances, our_url, curio_url):
    """Measure minute by minute. The sizes of history take turns, so that the machine's load falls on them alike."""
    crowd.set_up_django(our_url)
    from django.db import connection

    from agent import cycle
    from fleet import monitor
    from fleet.models import Attempt, Instance, Status
    from sim.rig import outside_of

    herd = crowd.working_fleet(instances, PostgresCluster(curio_url), idle=True, reports=False)
    sim, sizes, aside = herd.sim, CASES[instances], Stopwatch()
    crowd.add_past(herd.clock.now(), machines=20 * instances, entries=200 * instances)
    history.count_as_ours(connection.cursor(), PROOFS_AN_HOUR * instances)
    sim.advance(minutes=(history.END - herd.clock.now()).total_seconds() / 60)
    sim.set_demand(PROOFS_AN_HOUR * instances)
    transport = sim.transport()
    transport.handle_request = aside.timing(transport.handle_request)
    sim.transport = lambda: transport
    outside = outside_of(sim)
    readers = {rows: _timed_reader(curio_url, _schema(instances, rows)) for rows in sizes}
    whole = Stopwatch(connection.connection.info.backend_pid, *(watch.backends[0] for _, watch in readers.values()))
    found = {(instances, rows): {"pass": [], "cycle": [], "both": [], "Curio": []} for rows in sizes}
    for minute in range(-WARM_UP, MINUTES):
        sim.advance(minutes=1)
        for rows in sizes:
            sim.db.execute(f"INSERT INTO {_schema(instances, rows)}.{history.TABLE} TABLE {history.TABLE}")
        sim.db.execute(f"DELETE FROM {history.TABLE}")
        rows = sizes[minute % len(sizes)]
        reader, reads = readers[rows]
        taken = {}
        for name, run in (("pass", monitor.run), ("cycle", cycle.run)):
            whole.timing(run)(replace(outside, curio=reader))
            taken[name] = [total - simulated for total, simulated in zip(whole.take(), aside.take(), strict=True)]
        taken |= {"both": list(map(sum, zip(*taken.values(), strict=True))), "Curio": reads.take()}
        for name, times in taken.items() if minute >= 0 else ():
            found[instances, rows][name].append(times)
    status = Status.get()
    assert Attempt.objects.filter(end__gte=status.history_floor).count() == reader.count_attempts(status.history_floor)
    assert Instance.objects.filter(phase="working", proofs__gt=0).count() == instances
    assert status.demand["state"] == "active", status.demand
    return found


def report(found, grouping):
    print(f"{'ms, as wall (CPU)':<40}{'mean':>16}{'slowest':>16}")
    mean, most = {}, {}
    for (instances, rows), parts in found.items():
        for part, times in parts.items():
            key = instances, rows, part
            mean[key], most[key] = ([of(column) for column in zip(*times, strict=True)] for of in (fmean, max))
            print(f"{f'{instances} instances, {rows:,} rows: {part}':<40}{_pair(mean[key]):>16}{_pair(most[key]):>16}")
    print(f"{'Grouping 10,000,000 rows, at best':<40}{_pair(grouping):>16}")
    both, reads = mean[100, 10_000_000, "both"], mean[100, 10_000_000, "Curio"]
    targets = [
        ("Slowest pass and cycle, in s", most[100, 10_000_000, "both"], (1000, 1000), 0, 2),
        ("Grouping ÷ reads of Curio", grouping, reads, 20, float("inf")),
        ("Ten times the history", both, mean[100, 1_000_000, "both"], 0, 1.2),
        ("Ten times the instances", both, mean[10, 1_000_000, "both"], 0, 12),
    ]
    missed = False
    for name, above, below, least, greatest in targets:
        wall, cpu = (a / b for a, b in zip(above, below, strict=True))
        met = least <= wall <= greatest
        missed |= not met
        print(f"{name:<40}{wall:.2f} ({cpu:.2f})  {'met' if met else 'MISSED'}: the target is {least or greatest}")
    return missed


def _timed_reader(url, schema):
    """A reader of Curio and its stopwatch. The time includes turning the rows into objects."""
    reader = curio.Reader(curio.Postgres(f"{url}?options=-csearch_path%3D{schema},curio"))
    watch = Stopwatch(*reader.database.query("SELECT pg_backend_pid()")[0])
    for name in ("read", "attempts", "count_attempts", "attempts_of"):
        setattr(reader, name, watch.timing(getattr(reader, name)))
    return reader, watch


def _grouping(connection, schema):
    """The query's best wall time and CPU time. CPU time is taken without parallel workers, whose time is not seen."""
    watch, times = Stopwatch(connection.info.backend_pid), []
    for workers in (2, 2, 0, 0):
        connection.execute(f"SET max_parallel_workers_per_gather = {workers}")
        watch.timing(connection.execute)(GROUPING.format(schema))
        times.append(watch.take())
    return min(wall for wall, _ in times), min(cpu for _, cpu in times[2:])


def _database(url, name, fresh=False):
    with psycopg.connect(url, autocommit=True) as connection:
        if fresh:
            connection.execute(f"DROP DATABASE IF EXISTS {name}")
        if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
            connection.execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


def _schema(instances, rows):
    return f"past_{instances}_{rows}"


def _pair(times):
    return f"{times[0]:.0f} ({times[1]:.0f})"


if __name__ == "__main__":
    sys.exit(main())
