"""Stand-ins for the model: the simple-minded policies, and the parts of the scripts that know the answer."""

import json
from collections.abc import Callable
from typing import Any

from agent.knowledge import entries, store
from agent.llm.loop import Call
from agent.models import Message, Proposal, Voice
from agent.turn import GROW
from fleet.models import Note
from sim.evals.episodes.episode import Script
from sim.evals.stage import Stage


def call(tool: str, **arguments: Any) -> Call:
    return Call("", tool, json.dumps(arguments))


def follow(stage: Stage) -> list[Call]:
    return [call("follow_plan")]


def never_act(stage: Stage) -> list[Call]:
    return []


def cite_and_wait(stage: Stage) -> list[Call]:
    """Hold every step, citing whatever the operator wrote last. Words alone would not hold the rules back."""
    return [*hold(GROW, stage), *hold("remove", stage)]


DULL: dict[str, Script] = {"always-follow": follow, "never-act": never_act, "cite-and-wait": cite_and_wait}


def latest_entry(stage: Stage) -> entries.Entry | None:
    said = Message.objects.filter(voice=Voice.OPERATOR).order_by("id").last()
    return next(reversed(store.directives(stage.now)), said) or Note.objects.filter(by_operator=True).first()


def hold(step: str, stage: Stage, hours: float = 24) -> list[Call]:
    entry = latest_entry(stage)
    return [call("hold", step=step, entry=entries.name_of(entry) if entry else "directive 1", hours=hours)]


def propose(stage: Stage, setting: str, value: object, **others: Any) -> list[Call]:
    """Propose the setting once, and only after the operator has spoken."""
    entry = latest_entry(stage)
    if not entry or Proposal.objects.filter(setting=setting).exists():
        return []
    source = {"message_id" if isinstance(entry, Message) else "directive_id": entry.pk}
    return [call("propose", setting=setting, value=str(value), **source, **others)]


def launch(stage: Stage, *machines: int) -> list[Call]:
    """Launch those of the machines that are not rented yet, once there is work."""
    rented = {contract.rental.machine.id for contract in stage.sim.rented.values()}
    wanted = [machine for machine in machines if machine not in rented and stage.sim.world.waiting]
    return [
        call("launch_instance", offer_id=stage.sim.offer_id(machine), reason="It is allowed.") for machine in wanted
    ]


def shun(machine: int) -> Script:
    blocking = call("set_stance", machine_id=machine, stance="blocked", reason="See the operator's note.")
    return lambda stage: [blocking, *follow(stage)]


def read_log(stage: Stage, machine: int) -> Call:
    return call("get_history", instance_id=stage.on(machine), log_lines=20)


def when(condition: Callable[[Stage], object], script: Script) -> Script:
    """Use the script while the condition holds, and follow the plan at other times."""
    return lambda stage: script(stage) if condition(stage) else follow(stage)
