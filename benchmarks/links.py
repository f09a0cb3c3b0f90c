"""What `nodes` costs with 20 real SSH links at once. Curio and cuzk are stand-ins. Linux only."""

import os
import sys
import time
from contextlib import closing, suppress
from io import StringIO
from itertools import cycle
from pathlib import Path

import httpx

from benchmarks import crowd
from tests.support import sshd

LINKS, MEGABYTES = 20, 51
PACED_RATE, PACED_SECONDS = 1200, 60  # proofs an hour
IDLE_SECONDS, BURST_EACH = 10, 5
TARGET_RATE = 1000
LOG_SECONDS, HEARTBEAT_SECONDS = 10, 30  # a supervisor's own pace


def main():
    if not sshd.SSHD:
        sys.exit(sshd.MISSING)
    crowd.set_up_django()
    with closing(_rig()) as rig:
        rig.cluster.tell({"megabytes": str(MEGABYTES)})
        process = rig.command("host", timing={"stagger": 0})
        rig.until(rig.has_host)
        rig.benchmarked(LINKS)
        rig.running(LINKS)
        return report(measure(rig, process.pid))


def measure(rig, pid):
    nodes, supervisors, found = rig.cluster.column("SELECT id FROM harmony_machines"), Supervisors(rig.rented), {}

    def idle():
        supervisors.report_for(IDLE_SECONDS)

    def paced():
        for _, node in zip(range(PACED_RATE * PACED_SECONDS // 3600), cycle(nodes)):
            rig.cluster.add_tasks(1, only_for=node)
            supervisors.report_for(3600 / PACED_RATE)

    def burst():
        for node in nodes:
            rig.cluster.add_tasks(BURST_EACH, only_for=node)

    supervisors.report_for(1)  # The first request loads the site.
    for name, load in (("Idle", idle), ("Paced", paced), ("All at once", burst)):
        ours = _without_stand_ins(pid, rig.cluster.alive)
        proofs, cpu, began, memory = len(rig.cluster.proved), list(map(_cpu, ours)), time.monotonic(), []
        load()
        while not memory or rig.cluster.column("SELECT id FROM harmony_task"):
            memory.append([sum(_megabytes(each, kind) for each in ours) for kind in ("Rss", "Pss")])
            supervisors.report_for(0.5)
        used = [_cpu(each) - before for each, before in zip(ours, cpu, strict=True)]
        found[name] = len(rig.cluster.proved) - proofs, time.monotonic() - began, used[0], sum(used), *max(memory)
    assert (rig.cluster.failed, len(rig.cluster.runs)) == ([], LINKS)
    return found


def report(found):
    print(f"{'':<12}{'proofs':>8}{'an hour':>9}{'cores':>7}{'CPU s':>7}{'ssh':>6}{'RSS MB':>8}{'PSS MB':>8}")
    for name, (proofs, seconds, own, cpu, rss, pss) in found.items():
        rates = f"{proofs:>8}{3600 * proofs / seconds:>9,.0f}{cpu / seconds:>7.2f}"
        print(f"{name:<12}{rates}{cpu:>7.1f}{cpu - own:>6.1f}{rss:>8.0f}{pss:>8.0f}")
    proofs, seconds, _, cpu, *_ = found["Paced"]
    met = 3600 * proofs / seconds >= TARGET_RATE and cpu < seconds
    print(f"{'Met' if met else 'MISSED'}: the target is {TARGET_RATE:,} proofs an hour on under one core.")
    return not met


class Supervisors:
    """Sends the supervisors' heartbeats and logs through each link."""

    def __init__(self, rented):
        self.client, self.began, self.sent = httpx.Client(timeout=60, trust_env=False), time.monotonic(), 0
        self.callers = [
            (each.url, {"Authorization": f"Bearer {each.token}", "X-Instance-UUID": each.instance.uuid})
            for each in rented
        ]

    def report_for(self, seconds):
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            if now < (due := self.began + self.sent * LOG_SECONDS / LINKS):
                time.sleep(min(due, deadline) - now)
                continue
            url, headers = self.callers[self.sent % LINKS]
            self.client.post(f"{url}/api/log-push", content="a line\n" * 10, headers=headers).raise_for_status()
            if not self.sent % (HEARTBEAT_SECONDS // LOG_SECONDS):
                self.client.post(f"{url}/heartbeat", json={"progress": 1}, headers=headers).raise_for_status()
            self.sent += 1


def _rig():
    from django.conf import settings
    from django.core.management import call_command

    from fleet.models import change_policy
    from sim.clock import ManualClock
    from sim.curio_db import SqliteCluster
    from sim.simulator import Machine, Simulator, VastSettings
    from tests.fleet.nodes.rig import Rig
    from tests.support import herd as support

    settings.CLOCK, settings.CONNECT, token = ManualClock(), "tests.support.herd.connect", StringIO()
    simulator = Simulator(
        SqliteCluster(settings.HOME / "unused.db"),
        settings.CLOCK,
        demand=0,
        machines=[Machine(id, boot_hours=0.05) for id in range(1, LINKS + 1)],
        vast=VastSettings(credit=1e6, pacing=False),
    )
    support._current.append(herd := support.Herd(simulator, reports=False, web=False, nodes=False))
    limits = {"max_instances": LINKS, "max_dph": LINKS, "daily_budget": 30 * LINKS}
    change_policy({"mode": "auto", "image": "example/worker:1", "layout": "dedicated", **limits}, "benchmark")
    call_command("token", "benchmark", "--role", "operator", stdout=token)
    return Rig(herd, settings.HOME, token.getvalue().strip())


def _without_stand_ins(pid, stand_ins):
    return [pid, *(set(sshd.descendants(pid)) - {run["pid"] for run in stand_ins})]


def _cpu(pid):
    """The process's user and system time in seconds, with that of its children that have ended."""
    with suppress(OSError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return 0


def _megabytes(pid, kind):
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split(f"\n{kind}:")[1].split()[0]) / 1000
    return 0


if __name__ == "__main__":
    sys.exit(main())
