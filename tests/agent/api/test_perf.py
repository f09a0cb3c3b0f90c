from tests.support.api import client_of


def test_perf_lists_machines_and_instances(wanting):
    wanting.boot()
    perf = client_of("viewer").get("/api/agent/perf").json()
    assert {instance["instance_id"] for instance in perf["instances"]} == set(wanting.sim.rented)
    assert [(machine["proofs"] > 0, machine["errors"]) for machine in perf["machines"]] == 3 * [(True, 0)]
