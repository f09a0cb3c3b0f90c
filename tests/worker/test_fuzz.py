"""Each parser gives a usable value, or its documented error, whatever it is fed."""

import json
import math

from hypothesis import strategies as st

from tests.support.fuzz import CUZK_STATUS, altered, damaged, fuzz
from worker import boot, cuzk
from worker.settings import Settings

BENCH = "=== Batch Summary ===\ncompleted:     12\nfailed:        0\nthroughput:    1.412 proofs/min (42.5s/proof)"
WORKER_ENV = {"CURIO_LISTEN": "127.0.0.2:12300", "MIN_RATE": "30", "CUZK_PORT": "9820", "CURIO_MAX_VERSION": "1.28.1"}


@fuzz(damaged(BENCH), found=[BENCH.replace("1.412", "9" * 400 + ".0"), BENCH.replace(" 0\n", "9" * 5000 + "\n")])
def test_the_benchmarks_output(text):
    rate = boot.hourly_rate(text.splitlines())
    assert rate is None or 0 <= rate < math.inf


@fuzz(altered(CUZK_STATUS))
def test_cuzks_status(status):
    assert len(json.dumps(cuzk.trimmed(status))) <= cuzk.MOST_STATUS_BYTES
    assert not cuzk.is_idle(status) or status["counters"]["queue_depth"] == 0


@fuzz(
    st.fixed_dictionaries({name: damaged(value) for name, value in WORKER_ENV.items()}),
    found=[{"CURIO_MAX_VERSION": "1.2." + "9" * 5000}],
)
def test_a_workers_settings(env):
    settings = Settings(env)
    assert 0 <= settings.cuzk_port < 65536
    assert settings.allows(settings.max_version) or not settings.allows("0.0.0")
