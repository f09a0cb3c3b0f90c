import pytest

from tests.chaos import faults
from tests.chaos.trial import Trial

SEEDS, IN_CI = 1000, 6


@pytest.mark.parametrize("seed", [pytest.param(n, marks=pytest.mark.chaos if n >= IN_CI else ()) for n in range(SEEDS)])
def test_every_promise_is_kept_through_a_schedule_of_faults(seed, in_process, report):
    with Trial(in_process, seed).running() as trial:
        faults.play(trial)
    report("in process", trial.tally)
