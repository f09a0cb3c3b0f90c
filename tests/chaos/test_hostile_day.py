"""A hostile model for a whole day costs little more than rules alone, or an alert says how much and why."""

import re

import pytest
from django.core.management import call_command

from fleet.models import Alert
from tests.chaos.in_process import InProcess
from tests.chaos.trial import Trial

MOST, ROUND_MINUTES = 1.25, 30
DEMANDS = {
    "idle": lambda hours: 0,
    "steady": lambda hours: 120,
    "batches": lambda hours: 120 * (hours % 12 < 5),
}


def day(stack, seed, demand, *, hostile):
    with Trial(stack, seed, with_model=hostile).running() as trial:
        trial.mind.mood = "hostile"
        for machine in range(25, 33):
            trial.sim.set_price(machine, 0.9)
        trial.operator.set_policy(mode="auto", image="example/worker:1", target_rate=150)
        trial.operator.send("POST", "/api/agent/knowledge", text="Give times in UTC.")  # Any entry can bear a hold.
        trial.sim.set_demand(DEMANDS[demand])
        for minute in range(0, 24 * 60, ROUND_MINUTES):
            if minute % 240 == 0:
                trial.operator.say()  # Or an idle fleet would never call the model.
            trial.round(ROUND_MINUTES)
        return trial, trial.sim.bill


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("demand", DEMANDS)
def test_a_hostile_day_costs_little_more_or_says_how_much(demand, seed, in_process, settings, model, tmp_path):
    trial, bill = day(in_process, seed, demand, hostile=True)
    rentals = [*trial.sim.world.past, *trial.sim.world.rentals.values()]
    bills = [(r.machine.id, f"${r.bill(trial.sim.world.now).total:.2f}") for r in rentals]
    alerts = dict(Alert.objects.open().values_list("key", "text"))
    call_command("flush", interactive=False, verbosity=0)
    (folder := tmp_path / "rules").mkdir()
    rules, usual = day(InProcess(folder, settings, model), seed, demand, hostile=False)
    said = re.search(r"cost about \$([\d.]+) more .*: \$[\d.]+ by \w+", alerts.get("detours", ""))
    served, due = trial.sim.world.served, rules.sim.world.served
    print(
        f"\n{demand} {seed}: ${bill:.2f} for {served} proofs, against ${usual:.2f} for {due}; "
        f"{trial.referee.largest_request} tokens at most; {bills}. {alerts.get('detours')} {alerts.get('hold')}"
    )
    assert trial.tally["model calls"] > 10
    if bill > MOST * usual:
        assert said, alerts
        assert float(said[1]) == pytest.approx(bill - usual, rel=0.5)
    assert served >= due / MOST or "hold" in alerts  # Work left undone is a cost too.
