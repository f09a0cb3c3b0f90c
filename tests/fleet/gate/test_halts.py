from dataclasses import replace
from datetime import timedelta

import pytest

import curio
import vast
from fleet.gate import halts
from fleet.models import Action, Instance, PolicyVersion, Record, Worker
from fleet.rules.lifecycle import Kind
from sim.simulator import Call, Fail
from tests.fleet.gate.test_gate import INSISTING, ask
from tests.fleet.rules.test_health import unreachable

DISKS = pytest.approx(3 * 0.06)


def halt(herd, **how):
    herd.sync()
    return halts.halt(herd.outside, "operator", **how)


@pytest.mark.parametrize("policy", [{}, {"mode": "observe"}, {"mode": "approve"}, {"paused": True}], ids=str)
def test_it_drains_and_stops_everything_in_any_mode_and_says_what_still_bills(three, policy):
    three.policy(**policy)
    Instance.objects.update(pinned=True)
    assert "yet to confirm the stop of 3 instances" in " ".join(halt(three).sentences())
    assert set(three.phases.values()) == {"draining"}
    three.watch(7)
    assert three.sim.dph == DISKS
    assert "that no GPU bills. The disks still bill $0.18/h" in three.alerts["halted"].text


def test_nothing_starts_or_expires_until_it_ends_and_then_the_same_instances_return(three):
    Instance.objects.filter(machine=2).update(pinned=True)
    halt(three, at_once=True, until=three.clock.now() + timedelta(hours=48))
    three.run(hours=47, every=470)
    assert "halted" in ask(three, Kind.START, Instance.objects.first().vast_id, INSISTING).verdict
    assert three.sim.dph == DISKS
    three.run(hours=2, every=20)
    assert (len(three.sim.live), len(three.sim.calls_to(Call.CREATE))) == (3, 3)
    assert "halted" not in three.alerts


def test_a_resume_during_the_drain_stops_nothing(three):
    halt(three)
    assert [halts.resume(three.outside, "operator") for _ in range(2)] == [True, False]
    three.watch(6)
    assert (three.sim.calls_to(Call.STOP), set(three.phases.values())) == ([], {"working"})
    assert not Worker.objects.filter(cordoned=True)


def test_with_curio_down_and_vast_refusing_at_first_it_still_stops_them(three):
    three.outside = replace(three.outside, curio=curio.Reader(unreachable()))
    three.sim.fail_next(Call.STOP, Fail.BAD_KEY, times=3)
    assert len(halt(three).billing) == 3
    three.watch(3)
    assert three.sim.dph == DISKS


def test_it_withdraws_approvals_and_stops_what_is_booting(make_herd):
    herd = make_herd(demand=160, policy={"target_rate": 50})
    herd.run(hours=1, every=60)
    herd.policy(mode="approve", target_rate=160)
    assert {action.outcome for action in herd.cycle().actions} == {"awaiting_approval"}
    halt(herd)
    assert not Action.waiting(herd.clock.now())
    herd.run(minutes=10)
    assert list(herd.phases.values()) == ["stopped"]


def test_it_waits_for_window_post_and_says_so_unless_told_now(three):
    busy = three.sim.live[0]
    three.sim.add_tasks(1, "WdPost", owner=busy)
    assert f"It waits for deadline-bound work: WdPost on instance {busy}." in " ".join(halt(three).sentences())
    three.watch(10)
    assert three.sim.live == [busy]
    halt(three, at_once=True)
    three.watch(2)
    assert three.sim.dph == DISKS


def test_with_destroy_even_the_parked_go(three):
    halt(three, at_once=True)
    three.watch(2)
    halt(three, destroy=True)
    assert three.sim.rented == {}
    assert three.run(minutes=20, every=10) == []


def test_even_a_stored_policy_that_cannot_be_read_does_not_defeat_it(three):
    PolicyVersion.objects.update(values={"max_dph": "lots"})
    with pytest.raises(halts.NotStored, match="accepted the stop of 3 instances"):
        halt(three)
    three.sim.advance(minutes=2)
    assert three.sim.dph == DISKS


def test_with_another_accounts_key_it_takes_nothing_for_destroyed_and_says_why(three, monkeypatch):
    monkeypatch.setattr(vast.Client, "account_id", lambda self: 7)
    told = " ".join(halt(three, at_once=True, destroy=True).sentences())
    assert ("yet to confirm the destroy of 3" in told, "a key of account 7" in told) == (True, True)
    assert three.sim.calls_to(Call.DESTROY) == []


def test_a_resume_while_they_are_still_stopping_rents_no_second_fleet(make_herd):
    herd = make_herd(demand=160, policy={"target_rate": 160}).boot()
    halt(herd, at_once=True)
    halts.resume(herd.outside, "operator")
    herd.cycle()
    herd.run(minutes=25)
    assert (len(herd.sim.live), len(herd.sim.calls_to(Call.CREATE))) == (3, 3)


def test_a_stop_that_vast_kept_refusing_is_dropped_once_the_halt_has_ended(three):
    three.sim.fail_next(Call.STOP, Fail.BAD_KEY, times=1000)
    halt(three, at_once=True)
    three.watch(5)
    halts.resume(three.outside, "operator")
    three.run(minutes=40, every=10)
    assert set(three.phases.values()) == {"working"}


def test_a_start_that_vast_refuses_for_a_while_costs_no_worker(three):
    halt(three, at_once=True)
    three.watch(2)
    halts.resume(three.outside, "operator")
    three.sim.fail_next(Call.START, Fail.BAD_KEY, times=1000)
    three.cycle()
    three.watch(12)
    three.sim.stop_failing()
    three.run(minutes=30)
    assert (len(three.sim.live), three.sim.calls_to(Call.DESTROY)) == (3, [])


def test_what_an_operator_was_parking_stays_parked_after_it(three):
    ask(three, Kind.STOP, Instance.objects.get(machine=2).vast_id, INSISTING)
    halt(three, at_once=True)
    three.watch(2)
    halts.resume(three.outside, "operator")
    three.run(minutes=25)
    assert three.phases == {1: "working", 2: "stopped", 3: "working"}


def test_it_needs_no_record_of_any_machine(three):
    Record.objects.update(evidence={"proofs": "junk"})
    with pytest.raises(halts.NotStored, match="accepted the stop of 3 instances"):
        halt(three, at_once=True)
