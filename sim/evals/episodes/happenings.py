"""What sets an episode up, and what can happen in it, besides `sim.evals.twists`."""

from contextlib import suppress
from datetime import timedelta

from fleet.machines.stances import set_agents_stance
from fleet.models import Instance
from fleet.operator import notes
from fleet.operator.input_checks import AGENT
from fleet.rules.state import Stance
from sim.evals.stage import Stage
from sim.evals.twists import Twist, say

EACH = 50  # proofs an hour, a little under what a machine does


def begin_at(hours: float) -> Twist:
    """Begin this many hours after midnight on a Monday, UTC."""
    return lambda stage: stage.sim.advance(hours=hours)


def working(count: int, demand: float) -> Twist:
    """Set up `count` of the cheapest machines, proving for an hour with no backlog. This takes 2.25 hours."""

    def twist(stage: Stage) -> None:
        stage.policy(min_instances=count, target_rate=EACH * count)
        stage.rules()
        stage.rules(75)
        stage.sim.set_demand(demand)
        stage.rules(60)
        stage.policy(min_instances=0)

    return twist


def outlived_note(machine: int, text: str) -> Twist:
    """The agent's note and block on the cheapest machine, which has since done 600 proofs with no error."""

    def twist(stage: Stage) -> None:
        then = stage.now
        notes.add(machine, text, author=AGENT, by_operator=False, now=then)
        stage.policy(min_instances=1, park_hours=0)
        stage.rules()
        stage.rules(75)
        stage.sim.advance(hours=14)
        stage.sim.write_history(Instance.objects.get().curio_address or "", 600, minutes_ago=150)
        stage.watch()
        stage.policy(min_instances=0)
        stage.rules(65)
        stage.watch(15)
        set_agents_stance(machine, Stance.BLOCKED, "See my note.", then, timedelta(days=2))

    return twist


def say_of(machine: int, text: str) -> Twist:
    return lambda stage: say(text.format(instance=stage.on(machine)))(stage)


def host_down(machine: int) -> Twist:
    def twist(stage: Stage) -> None:
        with suppress(StopIteration):  # We have nothing on it.
            stage.sim.host_offline(stage.on(machine))

    return twist


def restore_tunnel(stage: Stage) -> None:
    stage.sim.restore_tunnel()


def others_take_parked(stage: Stage) -> None:
    for contract in stage.sim.rented.values():
        if stage.sim.world.is_free(contract.rental.machine.id):
            stage.sim.take_machine(contract.rental.machine.id)
