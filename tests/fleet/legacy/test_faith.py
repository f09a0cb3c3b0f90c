"""What the Go manager's users and their scripts count on."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from fleet.legacy.pass_marks import implied_cost
from fleet.models import current_policy
from fleet.operator import logs
from sim.simulator import Machine
from tests.fleet.api.conftest import Caller
from tests.fleet.legacy.conftest import import_legacy
from tests.fleet.legacy.test_cutover import ago

FIELDS = {
    int: "runner_id vast_id host_id machine_id num_gpus cpu_ram_mb gpu_ram_mb log_lines",
    float: "min_rate dph_total gpu_util gpu_temp gpu_frac gpu_mem_bw cuda_version inet_down_mbps "
    "inet_up_mbps cpu_util mem_usage_gb mem_limit_gb disk_space_gb reliability start_date",
    str: "uuid label state registered_at gpu_name ssh_cmd geolocation driver_version status_msg public_ip",
    bool: "has_logs",
}
TYPES = {name: kind for kind, names in FIELDS.items() for name in names.split()}


def types(row):
    return {name: type(row[name]) for name in TYPES}


@pytest.mark.parametrize(("rate", "passed"), [(40, False), (63, True)])
def test_an_imported_rental_must_meet_its_own_min_rate(make_herd, state, operator, rate, passed):
    herd = make_herd(demand=0, machines=[Machine(1)], policy={"legacy_networks": "127.0.0.0/8"})
    old = herd.sim.add_foreign_instance()
    state.rental(old, "params_done", min_rate=63)
    herd.sim.advance(hours=3)
    assert "max_cost_per_proof=0.0064\n" in import_legacy(state.path)  # by its listed price, $0.40/h
    assert operator.post(f"/api/instances/{old}/adopt").status_code == 200
    assert Caller().post("/bench-done", {"uuid": "uuid-1", "rate": rate}).json()["passed"] is passed
    assert herd.instance(old).min_rate == 63


@pytest.mark.parametrize(
    ("dph", "min_rate", "cost"), [(0.5, 63, 0.008), (0.4, 50, 0.008), (0.9, 113, 0.008), (0.6, 48, 0.0125)]
)
def test_a_min_rate_implies_the_roundest_cost_that_gives_it(dph, min_rate, cost):
    assert implied_cost(dph, min_rate) == pytest.approx(cost)


def test_the_import_suggests_the_commonest_cost_and_sets_nothing(db, state):
    state.rental(1, dph_total=0.9)
    assert "max_cost_per_proof" not in import_legacy(state.path)
    for vast_id, dph, min_rate in [(2, 0.5, 63), (3, 0.7, 88), (4, 0.5, 100)]:
        state.rental(vast_id, dph_total=dph, min_rate=min_rate)
    assert "proofherd policy max_cost_per_proof=0.008\n" in import_legacy(state.path)
    assert current_policy().max_cost_per_proof is None


def test_killed_rows_are_listed_as_the_go_manager_had_them_for_a_week(herd, state, operator):
    undead, _stranger = herd.sim.add_foreign_instance(), herd.sim.add_foreign_instance()
    killed = {"registered_at": ago(herd, days=2), "killed_at": ago(herd, days=1), "kill_reason": "bad host 7: hot"}
    state.rental(undead, "killed", **killed)
    state.rental(1, "killed", **killed, host_id=9, cpu_ram_mb=257_000, public_ip="192.0.2.9")
    state.rental(2, "killed", registered_at=ago(herd, days=9), killed_at=ago(herd, days=8))
    state.benchmark(7, 80, cpu_ram_mb=257_000)
    herd.monitor()
    import_legacy(state.path)
    rows = operator.get("/status").json()
    assert [(row["label"], row["state"], row["kill_reason"], row["killed_at"]) for row in rows] == [
        (f"C.{vast_id}", "killed", "bad host 7: hot", killed["killed_at"].replace(" ", "T") + "Z")
        for vast_id in (undead, 1)
    ]
    board = operator.get("/api/dashboard").json()["instances"]
    assert [types(row) for row in board] == 3 * [TYPES]
    assert [row["price_per_proof"] for row in board] == 3 * [None]  # until a benchmark, as in 0.1.0
    assert [board[-1][name] for name in ("host_id", "cpu_ram_mb", "public_ip")] == [9, 257_000, "192.0.2.9"]
    assert operator.get("/api/host-perf").json()[0]["cpu_ram_mb"] == 257_000


def test_a_dashboard_row_has_vasts_figures_with_no_secret_and_no_query_of_its_own(make_herd, operator):
    def queries():
        with CaptureQueriesContext(connection) as made:
            operator.get("/api/dashboard")
        return len(made)

    herd = make_herd(demand=0, machines=[Machine(1)], policy={"min_instances": 1}, reports=True)
    herd.run(minutes=90, every=30)
    [contract] = herd.sim.account.open()
    logs.append(herd.instance(contract.rental.id), "test", "a\nb", herd.clock.now())
    reply = operator.get("/api/dashboard")
    [row] = reply.json()["instances"]
    assert types(row) == TYPES
    assert row["price_per_proof"] == pytest.approx(row["dph_total"] / row["bench_rate"])
    assert [name for name in TYPES if not row[name]] == []
    figures = [row[name] for name in ("cpu_ram_mb", "gpu_ram_mb", "mem_limit_gb", "gpu_temp", "public_ip")]
    assert figures == [1_030_400, 24_564, pytest.approx(494.6, abs=0.1), 61, "192.0.2.1"]
    assert row["start_date"] == herd.sim.account.unix(contract.rental.created)
    assert row["log_lines"] == len(operator.get(f"/api/instance-logs/{row['uuid']}").json())
    assert not any(secret in reply.text for secret in (contract.env["PROOFHERD_TOKEN"], contract.secret("jupyter")))
    assert operator.get("/api/host-perf").json()[0]["cpu_ram_mb"] == row["cpu_ram_mb"]

    counts = []
    for _ in range(2):
        herd.sim.add_foreign_instance()
        herd.monitor()
        counts.append(queries())
    assert counts[0] == counts[1]
