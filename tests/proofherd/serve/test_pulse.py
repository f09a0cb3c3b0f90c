import os
import time

import pytest

from proofherd.serve import pulse


@pytest.mark.parametrize(
    ("model", "minutes", "healthy"), [("", 14, True), ("", 16, False), ("openai/x", 38, True), ("openai/x", 40, False)]
)
def test_a_cycle_may_take_longer_with_a_model_before_its_worker_is_unhealthy(
    settings, tmp_path, model, minutes, healthy
):
    settings.HOME, settings.MODEL = tmp_path, model
    for name in ("monitor", "cycle"):
        pulse.leave(name)
    os.utime(tmp_path / "pulse" / "cycle", 2 * (time.time() - 60 * minutes,))
    expected = [] if healthy else [f"The cycle worker has finished no task for {minutes} minutes."]
    assert pulse.problems(["worker"]) == expected
    assert pulse.problems(["beat"]) == ["Beat has sent no tick yet."]
