"""The proving daemon: its configuration, its health and its status."""

import json
import math
import socket
import time
from contextlib import suppress
from pathlib import Path

from worker import image, web
from worker.catalogue import GIB
from worker.children import Child
from worker.logs import Log
from worker.settings import Settings

GB = 10**9
BUDGET_SHARE = 0.9  # the rest is for Curio, and for what cuzk does not count
MOST_STATUS_BYTES = 48 * 1024  # the manager takes a heartbeat of 64 KiB
STUCK_SECONDS = 600  # well above the time to load the parameters, during which a live job shows no work


def memory_limit(root: Path) -> int:
    """The container's memory in bytes. /proc/meminfo describes the host, so a lower cgroup limit wins."""
    total = _words(root / "proc/meminfo")[1:2]
    limits = _words(root / "sys/fs/cgroup/memory.max") + _words(root / "sys/fs/cgroup/memory/memory.limit_in_bytes")
    return min([int(kib) * 1024 for kib in total] + [int(word) for word in limits if word.isdigit()])


def cpu_limit(root: Path) -> int:
    """The container's limit on CPUs. With no limit it is 0, which cuzk reads as all of them."""
    cgroup = root / "sys/fs/cgroup"
    old = _words(cgroup / "cpu/cpu.cfs_quota_us") + _words(cgroup / "cpu/cpu.cfs_period_us")
    match _words(cgroup / "cpu.max") or old:
        case [quota, period] if quota.isdigit():
            return math.ceil(int(quota) / int(period))
    return 0


def config(settings: Settings) -> str:
    memory = memory_limit(settings.root)
    # Neither port has authentication. Only older builds read partition_workers.
    return f"""\
[daemon]
listen = "127.0.0.1:{settings.cuzk_port}"
status_listen = "127.0.0.1:{settings.status_port}"

[srs]
param_cache = {json.dumps(str(settings.params), ensure_ascii=False)}

[memory]
total_budget = "{int(memory * BUDGET_SHARE / GIB)}GiB"

[synthesis]
threads = {cpu_limit(settings.root)}
partition_workers = {8 if memory < 300 * GB else 10 if memory <= 400 * GB else 16}
"""


def trimmed(status: web.Json | None) -> web.Json | None:
    """cuzk's status within a heartbeat's limit on size. The largest parts are cut or dropped until it fits."""
    if status is None:
        return None
    kept = dict(status)
    while len(json.dumps(kept)) > MOST_STATUS_BYTES:
        largest = max(kept, key=lambda key: len(json.dumps(kept[key])))
        part = kept.pop(largest)
        if isinstance(part, list) and len(part) > 1:
            kept[largest] = part[: len(part) // 2]
    return kept


def is_idle(status: web.Json | None) -> bool:
    """Whether none of cuzk's jobs can still yield a proof. A failed job can stay listed for good.

    A finished job counts as work for the 30 seconds that it is listed, which gives Curio time to store its proof.
    """
    try:
        return status is not None and _is_idle(status)
    except (LookupError, TypeError, AttributeError):
        return False


def _is_idle(status: web.Json) -> bool:
    jobs = status["pipelines"]
    failed = [job for job in jobs if "failed" in _states(job)]  # One failed partition dooms the rest.
    doomed = [job["job_id"] for job in failed]
    proving = [gpu.get("current_job") for gpu in status.get("gpu_workers", []) if gpu["state"] != "idle"]
    synthesizing = status.get("synthesis", {}).get("active", 0)
    return (
        status["counters"]["queue_depth"] == 0
        and all(job_id in doomed for job_id in proving)
        and synthesizing <= sum(_states(job).count("synthesizing") for job in failed)
        # A job can also fail before or after its partitions, which shows only as an old job that nothing works on.
        and all(job in failed or job["started_secs_ago"] > STUCK_SECONDS for job in jobs)
    )


def _states(job: web.Json) -> list[str]:
    return [partition["state"] for partition in job.get("partitions", [])]


class Cuzk:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings = settings
        self.child = Child("cuzk", "cuzk", settings, log)
        self.status: web.Json | None = None
        self._listening = self._has_status = False
        self._well_at = 0.0

    @property
    def up(self) -> bool:
        return self._listening and self.child.running()

    @property
    def hung(self) -> bool:
        return self.child.running() and time.monotonic() - self._well_at > self._settings.timing.cuzk_silent

    def start(self) -> None:
        if not self.child.running():
            path = self._settings.home / "cuzk.toml"
            path.write_text(config(self._settings), encoding="utf-8")
            self.child.start(image.cuzk_program(self._settings), "--config", str(path))
            self._listening, self._well_at = False, time.monotonic()

    def look(self) -> None:
        status, listening = None, False
        if self.child.running():
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._settings.cuzk_port), 5):
                listening = True
            with suppress(*web.FAILURES):
                status = web.call(f"http://127.0.0.1:{self._settings.status_port}/status")
                self._has_status = True  # Older builds have no such page.
        if listening and (status is not None or not self._has_status):
            self._well_at = time.monotonic()
        self.status, self._listening = status, listening


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
