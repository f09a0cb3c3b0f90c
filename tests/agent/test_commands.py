"""`proofherd cycle` in real processes, with the simulator over HTTP and Curio on PostgreSQL."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import UTC, datetime, timedelta

import pytest

from sim.clock import ScaledClock
from sim.curio_db import PostgresCluster
from sim.simulator import Call, Machine, Simulator
from tests.support.command import PATIENCE_SECONDS, proofherd
from tests.support.model import call


@pytest.fixture
def home(tmp_path):
    assert proofherd("migrate", home=tmp_path / "home").returncode == 0
    return tmp_path / "home"


def test_two_cycles_started_together_act_once(home, postgres_url, model):
    now = datetime.now(UTC)
    clock = ScaledClock(now - timedelta(hours=2), time.time(), 1)
    sim = Simulator(PostgresCluster(postgres_url), clock, demand=450, machines=[Machine(id) for id in range(1, 9)])
    sim.clock = ScaledClock(now, now, 1)  # Two hours of demand have passed.
    sim.sync()
    proofherd("policy", "mode=auto", "image=example/worker:1", "target_rate=100", home=home)
    one_has_ended = threading.Event()  # The model keeps the first cycle open, so the two are sure to overlap.
    model.script(lambda request: one_has_ended.wait(PATIENCE_SECONDS) and call("follow_plan"))
    results = []
    with sim.serve() as url, ThreadPoolExecutor() as pool:
        env = {"VAST_URL": url, "VAST_API_KEY": sim.api_key, "CURIO_DB_URL": postgres_url, **model.env}
        for ended in as_completed([pool.submit(proofherd, "cycle", "--json", home=home, **env) for _ in range(2)]):
            one_has_ended.set()
            results.append(ended.result())
    assert [result.returncode for result in results] == [0, 0], results
    idle, acting = (json.loads(result.stdout) for result in results)
    assert (idle["ran"], idle["model_calls"], idle["actions"]) == (False, 0, [])
    assert (acting["demand"]["state"], acting["model_calls"]) == ("stalled", 2)
    assert [(action["kind"], action["outcome"]) for action in acting["actions"]] == 2 * [("launch", "done")]
    assert {action["instance_id"] for action in acting["actions"]} == set(sim.rented)
    assert all(action["reason"] and action["offer_id"] and action["machine_id"] for action in acting["actions"])
    assert len(sim.calls_to(Call.CREATE)) == 2
    sim.db.close()


@pytest.mark.slow
def test_with_everything_down_it_prints_one_object_and_exits_0(home, model):
    model.default, model.error_text = 401, "The key sk-very-secret is wrong."
    env = {"VAST_API_KEY": "some-key", "CURIO_DB_URL": "postgresql://127.0.0.1:1/none", **model.env}
    result = proofherd("cycle", "--json", home=home, PROOFHERD_MODEL_KEY="sk-very-secret", **env)
    report = json.loads(result.stdout)
    assert (result.returncode, report["demand"]["state"], report["actions"]) == (0, "unknown", [])
    assert "is wrong" in report["model_error"]
    assert "very-secret" not in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


def test_a_missing_key_gives_one_line_and_exits_2(home):
    result = proofherd("cycle", "--json", home=home)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "VAST_API_KEY" in result.stderr
