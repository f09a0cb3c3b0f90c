"""The campaign on the real stack."""

from functools import partial

import pytest

from sim.failures import Call, Fail
from tests.chaos import faults
from tests.chaos.trial import Trial

MOST_ROUNDS = 16


def until_it_happens(trial, pending, what):
    for number in range(MOST_ROUNDS):
        trial.round(6 if number < 4 else 20)
        if not pending():
            return
    pytest.fail(f"The trial never came to {what}.")


def settle(trial):
    trial.operator.set_policy(target_rate=100, max_instances=6)
    trial.recover()
    trial.operator.lowered = False


@pytest.mark.slow
def test_a_short_campaign_of_kills_and_restarts(processes, report):
    with Trial(processes, 0, with_model=False).running() as trial:
        trial.boot(2)
        trial.traps += [(Call.CREATE, "after", None), (Call.ACCOUNT, "before", "beat")]
        trial.operator.set_policy(target_rate=150)
        trial.round(faults=[faults.operator_writes])
        trial.round(faults=[faults.restart_database])
        trial.round(faults=[faults.restart_broker, faults.operator_writes])
        until_it_happens(trial, lambda: trial.traps, "the create")  # Each fault above may have forestalled it.
        trial.recover()
        assert len(trial.sim.calls_to(Call.CREATE)) == len(trial.sim.live) >= 3
    report("real stack", trial.tally)


@pytest.mark.chaos
@pytest.mark.parametrize("victim", [None, "beat"], ids=["worker", "beat"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_each_outside_call(when, victim, processes, report):
    with Trial(processes, 0, with_model=True).running() as trial:
        trial.boot(2)
        for call in faults.OUTSIDE_CALLS:
            faults.provoke(trial, call)
            if call == "uncordon":  # Only the operator starts what the operator has parked.
                trial.round()
                trial.round()
                for id in sorted(trial.operator.parked):
                    trial.operator.change("start", id)
            trial.traps.append((call, when, victim))
            until_it_happens(trial, lambda: trial.traps, call)
            settle(trial)
    report("real stack", trial.tally)


@pytest.mark.chaos
def test_every_documented_failure_of_vast(processes, report):
    with Trial(processes, 0, with_model=True).running() as trial:
        trial.boot(2)
        for number, how in enumerate(sorted(Fail, key=lambda how: how == Fail.QUOTA)):
            possible = faults.calls_that_can(how)
            call = possible[0] if len(possible) == 1 else (Call.CREATE, Call.DESTROY, Call.LIST)[number % 3]
            faults.fail_vast(trial, how, call, times=1)
            until_it_happens(trial, lambda: trial.sim.failures_to_come, how)
            trial.tally["kinds of failure returned"] += 1
            settle(trial)
    report("real stack", trial.tally)


@pytest.mark.chaos
def test_every_other_fault(processes, report):
    with Trial(processes, 0, with_model=True).running() as trial:
        trial.boot(3, max_instances=6)
        moods = [partial(faults.upset_model, mood=mood) for mood in ("hostile", "slow", "down")]
        for fault in trial.rng.sample([*dict.fromkeys(faults.FAULTS), *moods], len(set(faults.FAULTS)) + len(moods)):
            trial.round(faults=[fault])
            trial.round(faults=[faults.stir])
            settle(trial)
    report("real stack", trial.tally)
