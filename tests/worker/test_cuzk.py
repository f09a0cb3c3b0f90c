import json
import tomllib

import pytest

from worker import cuzk
from worker.settings import Settings

GB = 10**9
V2, V1 = "sys/fs/cgroup/memory.max", "sys/fs/cgroup/memory/memory.limit_in_bytes"


def config_with(root, files):
    for name, text in {"proc/meminfo": f"MemTotal: {1024**3} kB\nMemFree: 5 kB", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return tomllib.loads(cuzk.config(Settings({"PROOFHERD_ROOT": str(root)})))


@pytest.mark.parametrize(
    ("files", "budget", "workers"),
    [
        ({V2: 299 * GB}, "250GiB", 8),
        ({V1: 300 * GB}, "251GiB", 10),
        ({V2: 400 * GB}, "335GiB", 10),
        ({V1: 401 * GB}, "336GiB", 16),
        ({V2: "max"}, "921GiB", 16),
        ({V1: 9223372036854771712}, "921GiB", 16),
    ],
)
def test_cuzk_is_sized_by_the_containers_memory_limit(tmp_path, files, budget, workers):
    config = config_with(tmp_path, files)
    assert (config["memory"]["total_budget"], config["synthesis"]["partition_workers"]) == (budget, workers)
    assert config["daemon"] == {"listen": "127.0.0.1:9820", "status_listen": "127.0.0.1:9821"}


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "3050000 100000"}, 31),
        ({"cpu.max": "max 100000"}, 0),
        ({"cpu/cpu.cfs_quota_us": 800000, "cpu/cpu.cfs_period_us": 100000}, 8),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 0),
    ],
)
def test_cuzk_is_sized_by_the_containers_cpu_limit(tmp_path, files, threads):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    assert config_with(tmp_path, files)["synthesis"]["threads"] == threads


def test_a_huge_status_is_trimmed_to_fit_a_heartbeat_and_keeps_its_counters():
    status = {"pipelines": [{"job_id": "j" * 500}] * 1000, "counters": {"total_completed": 3}}
    kept = cuzk.trimmed(status)
    assert len(json.dumps(kept)) < 60 * 1024
    assert kept["pipelines"]
    assert kept["counters"] == status["counters"]


def job(*states, age=60, name="a"):
    return {"job_id": name, "started_secs_ago": age, "partitions": [{"state": state} for state in states]}


@pytest.mark.parametrize(
    ("jobs", "on_gpu", "synthesizing", "queued", "idle"),
    [
        ([], None, 0, 0, True),
        ([], None, 0, 1, False),
        ([], "unlisted", 0, 0, False),
        ([job("done", "failed", "pending", "synth_done")], None, 0, 0, True),
        ([job("failed", "gpu", "synthesizing")], "a", 1, 0, True),
        ([job("failed", "pending")], None, 1, 0, False),
        ([job("failed"), job("pending", name="b")], None, 0, 0, False),
        ([job("done", "done")], None, 0, 0, False),
        ([job("pending", age=601)], None, 0, 0, True),
        ([job("gpu", age=601)], "a", 0, 0, False),
        ([job("synthesizing", age=601)], None, 1, 0, False),
    ],
)
def test_cuzk_is_idle_when_no_proof_can_come_of_what_it_lists(jobs, on_gpu, synthesizing, queued, idle):
    status = {
        "pipelines": jobs,
        "gpu_workers": [{"state": "proving", "current_job": on_gpu} if on_gpu else {"state": "idle"}],
        "synthesis": {"active": synthesizing},
        "counters": {"queue_depth": queued},
    }
    assert cuzk.is_idle(status) is idle
