import json
import re
import shlex
from datetime import timedelta

import pytest

import vast
from fleet.models import Bill, Instance, Spend
from sim.simulator import Machine
from tests.fleet.api.conftest import Caller
from tests.fleet.legacy.conftest import import_legacy

ADDRESS = "10.0.0.5:12300"


def ago(herd, **length):
    return f"{herd.clock.now() - timedelta(**length):%Y-%m-%d %H:%M:%S}"


@pytest.mark.parametrize("monitor_first", [False, True])
def test_the_old_fleet_is_left_alone_until_adopted_and_then_managed(make_herd, state, operator, monitor_first):
    herd = make_herd(demand=40, machines=[Machine(1)], policy={"target_rate": 40, "legacy_networks": "127.0.0.0/8"})
    sim = herd.sim
    live, undead, stranger = (sim.add_foreign_instance(address=address) for address in (ADDRESS, None, None))
    for vast_id in (live, undead):
        sim.account.contracts[vast_id].label = f"C.{vast_id}"
    state.rental(live, bench_rate=55, registered_at=ago(herd, hours=0))
    state.rental(undead, "killed", bench_rate=5, killed_at=ago(herd, hours=0), kill_reason="bench_rate 5 below 30")
    for vast_id in range(1, 6):
        state.rental(vast_id, "killed", dph_total=9, registered_at=ago(herd, hours=1), killed_at=ago(herd, hours=0))
    state.rental(6, dph_total=9)  # It ended after the Go manager's last look.
    sim.advance(hours=3)
    if monitor_first:
        herd.monitor()

    report = import_legacy(state.path)
    assert "billing, and not adopted: 2 rentals" in report
    assert f"/instances/{undead}\n    The Go manager marked it killed, but it has not ended." in report
    assert f"not in this file: {stranger}." in report
    assert {row.vast_id for row in Instance.objects.present()} >= {live, undead}
    assert herd.run(minutes=120, every=60) == []
    assert {row.vast_id for row in Instance.objects.present()} == {live, undead, stranger}
    assert (herd.state.instances, herd.state.spent_24h, herd.state.failed_launches) == ((), 0, 0)
    assert not Spend.objects.exists()
    old_worker = Caller()
    assert old_worker.post("/register", {"label": f"C.{live}"}).status_code == 404

    _, url, *_, body = shlex.split(re.search(r"curl .*", report)[0].replace("IP:PORT", ADDRESS))
    assert operator.post(url, json.loads(body)).json()["instance_id"] == live
    assert old_worker.post("/register", {"label": f"C.{live}"}).json() == {"uuid": "uuid-1", "runner_id": 1}
    assert operator.post(f"/api/instances/{undead}/adopt").status_code == 200
    assert herd.run(minutes=60, every=30) == []
    row = herd.instance(live)
    assert (row.phase, row.proofs) == ("working", pytest.approx(6 * 40, rel=0.15))
    assert row.cost_per_proof == pytest.approx(0.40 / 40, rel=0.15)
    assert herd.state.spent_24h == pytest.approx(2 * 0.40, rel=0.02)
    assert herd.instance(undead).end_reason == ""
    assert "not adopted: 0 rentals" in import_legacy(state.path)

    assert operator.post("/bad-host", {"machine_id": row.machine_id}).status_code == 200
    sim.set_demand(0)
    herd.run(minutes=180, every=45)
    assert (live in sim.world.rentals, {undead, stranger} <= set(sim.world.rentals)) == (False, True)


def test_a_bad_host_is_not_rented_and_no_block_destroys_what_we_have(make_herd, state):
    machines = [Machine(1, price=0.1), Machine(2), Machine(3, price=0.6)]
    herd = make_herd(demand=0, machines=machines, policy={"min_instances": 1})
    old = herd.sim.add_foreign_instance()
    state.rental(old)
    state.bad_host(herd.sim.world.rentals[old].machine.id)
    state.bad_host(" 1 ")
    assert "Its machine is blocked" in import_legacy(state.path)
    assert [action.machine_id for action in herd.cycle().actions] == [2]
    state.bad_host("2")
    assert "which a block would destroy" in import_legacy(state.path)
    assert herd.run(minutes=5) == []


def test_an_old_rentals_charges_stay_out_of_a_ledger_that_began_after_it(make_herd, state):
    herd = make_herd(demand=0, machines=[Machine(1)])
    began, old = ago(herd, hours=0), herd.sim.add_foreign_instance()
    herd.sim.advance(hours=5 * 24)
    herd.outside.vast.destroy(old)
    state.rental(old, "killed", registered_at=began, killed_at=ago(herd, hours=0))
    for hours in (1, 26):
        herd.sim.advance(hours=hours)
        herd.monitor()
        import_legacy(state.path)
        herd.sim.advance(hours=1)
        herd.monitor()
        assert not Bill.objects.exclude(others=0).exists()
    assert herd.instance(old).phase == "gone"


def test_it_goes_on_when_vast_cannot_be_read(herd, state, monkeypatch):
    def unreadable(client):
        raise vast.VastError("Vast.ai did not answer.")

    monkeypatch.setattr(vast.Client, "instances", unreadable)
    state.rental(501)
    assert "was not read. Vast.ai did not answer." in import_legacy(state.path)
    assert herd.instance(501).uuid == "uuid-1"
