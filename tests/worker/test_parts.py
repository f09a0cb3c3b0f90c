import json
import tomllib

import pytest

from worker import cuzk
from worker.boot import PARAMS_BYTES, hourly_rate, progress_of
from worker.logs import MOST_QUEUED_LINES, Log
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


@pytest.mark.parametrize(("failed", "rate"), [(0, 84.72), (1, None)])
def test_a_benchmark_is_read_per_hour_and_counts_only_with_no_failed_proof(failed, rate):
    lines = ["=== Batch Summary ===", f"failed:        {failed}", "throughput:    1.412 proofs/min (42.5s/proof)"]
    assert hourly_rate(lines) == rate
    assert hourly_rate(lines[:2]) is None


def test_progress_still_grows_when_the_download_is_larger_than_expected():
    shares = [progress_of(PARAMS_BYTES * percent // 100) for percent in range(200)]
    assert shares == sorted(set(shares))
    assert (shares[0], shares[50]) == (0, 0.5)
    assert shares[-1] < 1


def test_a_huge_status_is_trimmed_to_fit_a_heartbeat_and_keeps_its_counters():
    status = {"pipelines": [{"job_id": "j" * 500}] * 1000, "counters": {"total_completed": 3}}
    kept = cuzk.trimmed(status)
    assert len(json.dumps(kept)) < 60 * 1024
    assert kept["pipelines"]
    assert kept["counters"] == status["counters"]


def test_logs_are_bounded_and_keep_the_newest_lines(tmp_path):
    log = Log(tmp_path / "log", {})
    for number in range(MOST_QUEUED_LINES + 10):
        log.write(f"{number} " + "é" * (3000 if number % 10 == 0 else 1), "curio")
    batches = [batch["curio"] for batch in iter(log.take, {})]
    assert max(map(len, batches)) <= 256 * 1024
    assert [int(line.split()[0]) for line in b"".join(batches).splitlines()] == list(range(10, MOST_QUEUED_LINES + 10))


def test_secrets_and_their_parts_leave_the_logs(tmp_path):
    log = Log(tmp_path / "log", {"FULLNODE_API_INFO": "eyJhbGciOi.eyJBbGxvdy.c2ln:/ip4/127.0.0.1", "PAVAIL": "p1:abc"})
    text = "Bearer eyJhbGciOi.eyJBbGxvdy.c2ln p1:abc postgres://me:pw@db/x"
    assert log.scrub(text) == "Bearer [secret] [secret] postgres://[secret]@db/x"


def test_logins_see_known_settings_only():
    settings = Settings({"MIN_RATE": "30", "PAVAIL": "p1:abc", "CURIO_DB_PASSWORD": "pw", "CURIO_NODE_NAME": 'a"\nB=1'})
    lines = settings.for_logins('PATH="/bin"\nMIN_RATE="20"\n').splitlines()
    assert [line for line in lines if not line.startswith(("FIL_", "CURIO_LAYERS"))] == ['PATH="/bin"', 'MIN_RATE="30"']


@pytest.mark.parametrize(
    ("name", "value"),
    [("MIN_RATE", "nan"), ("CURIO_DB_PORT", "70000"), ("CURIO_LISTEN", "0.0.0.0:12300"), ("PAVAIL", "p1:abc")],
)
def test_a_bad_setting_is_named(name, value):
    good = {"CURIO_LISTEN": " 127.1.2.3:12300 ", "BENCH_C1": __file__}
    assert Settings(good).faults == []
    [fault] = Settings(good | {name: value}).faults
    assert fault.startswith(name)
