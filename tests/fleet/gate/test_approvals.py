"""An approval waits only for as long as it makes sense."""

import pytest

from fleet.gate import approvals
from fleet.models import Action, Instance
from fleet.rules.lifecycle import Kind
from tests.fleet.gate.test_gate import INSISTING, MODEL, ask, demanding, launch


@pytest.fixture
def asking(make_herd):
    herd = demanding(make_herd, demand=50, policy={"mode": "approve", "target_rate": 50})
    [herd.waiting] = herd.cycle().actions
    return herd


def test_a_change_of_mode_withdraws_it_and_it_no_longer_counts_as_capacity(asking):
    asking.policy(mode="auto")
    asking.waiting.refresh_from_db()
    assert (asking.waiting.ending, asking.waiting.result) == ("withdrawn", "Withdrawn, since the mode changed to auto.")
    assert [action.outcome for action in asking.cycle().actions] == ["done"]


def test_it_is_withdrawn_when_its_instance_goes(three):
    three.policy(mode="approve", max_dph=1.1)
    [waiting] = three.monitor()
    ask(three, Kind.DESTROY, waiting.vast_id, INSISTING)
    ask(three, Kind.DESTROY, waiting.vast_id, INSISTING)
    assert (Instance.objects.get(machine=2).phase, Action.objects.get(pk=waiting.pk).ending) == ("gone", "withdrawn")


def test_a_rejected_machine_is_left_alone_for_the_stated_time(asking):
    machine = asking.waiting.machine_id
    rejected = approvals.reject(asking.waiting, "operator", "", asking.clock.now())
    assert f"Machine {machine} is left alone until 06 Jan 01:00 UTC." in rejected.result
    asking.policy(mode="auto")
    assert launch(asking, machine, MODEL).rule == 10
    assert [action.machine_id for action in asking.cycle().actions] == [machine + 1]
    asking.sim.advance(hours=24)
    asking.monitor()
    assert launch(asking, machine, MODEL).outcome == "done"
