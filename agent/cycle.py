"""One turn of the agent."""

from dataclasses import dataclass, field

import vast
from fleet import monitor, offers, snapshot
from fleet.gate import Asker, Request, act
from fleet.leases import lease
from fleet.models import Action
from fleet.outside import Outside
from fleet.rules.gate import Actor
from fleet.rules.planner import plan


@dataclass
class Report:
    actions: list[Action] = field(default_factory=list)


def run(outside: Outside, *, monitor_first: bool = False) -> Report:
    report = Report()
    with lease("cycle") as held:
        if not held:
            return report
        if monitor_first:
            report.actions += monitor.run(outside)
        state = snapshot.load(outside.clock.now())
        planned = plan(state)
        if planned.needs_offers:
            try:
                planned = plan(state, offers.for_planning(outside))
            except vast.VastError:
                return report
        for step in planned.steps:
            if not step.urgent and not state.policy.paused:
                report.actions.append(act(outside, Request.of(step), Asker(Actor.RULES, lease=held)))
    return report
