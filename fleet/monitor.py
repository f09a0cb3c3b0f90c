"""The monitor's pass: look, remember, take the steps that cannot wait, and keep the alerts true."""

import logging
from datetime import datetime

from fleet import retention, snapshot
from fleet.clients import Outside
from fleet.gate import approvals, execution
from fleet.gate.acting import Asker, Request, act
from fleet.leases import Held, LeaseLost, lease
from fleet.models import Action, Instance, locked
from fleet.money import account_credit
from fleet.operator import alerts, approval_alert, overrides
from fleet.readouts.diagnosis import explain_stall
from fleet.rules.concerns import concerns
from fleet.rules.gate import Actor
from fleet.rules.health import assess
from fleet.rules.lifecycle import after
from fleet.rules.plan.planner import plan
from fleet.sync import strays, trends
from fleet.sync.observe import observe

logger = logging.getLogger(__name__)


def run(outside: Outside) -> list[Action]:
    """One pass, unless another is under way."""
    actions: list[Action] = []
    with lease("monitor") as held:
        try:
            if held:
                _pass(outside, held, actions)
        except LeaseLost as error:
            logger.warning("%s", error)
    return actions


def _pass(outside: Outside, held: Held, actions: list[Action]) -> None:
    overrides.expire(outside.clock.now())
    observe(outside)
    held.renew()
    execution.pursue(outside)
    account_credit.keep_up(outside)
    approvals.expire(outside.clock.now())
    approval_alert.keep(outside.clock.now())
    strays.keep_alert(outside.clock.now())
    _track_health(outside.clock.now())
    state = snapshot.load(outside.clock.now())
    now_planned = plan(state)
    told = [
        explain_stall(c, state, now_planned.health) if c.key == "stalled" else c for c in concerns(state, now_planned)
    ]
    alerts.sync(told, "monitor", state.now)
    trends.record(state, now_planned)
    for step in now_planned.steps:
        if step.urgent and not state.policy.paused:
            actions.append(act(outside, Request.of(step), Asker(Actor.MONITOR, lease=held)))
    retention.keep_up(state.now)


def _track_health(now: datetime) -> None:
    with locked() as status:
        state = snapshot.load(now)
        if state.blind or state.listing_error:
            return
        health = assess(state)
        status.outage_since = (status.outage_since or now) if health.troubled else None
        status.save()
        for view in state.instances:
            if after(view.life, event := health.of(view), now) != view.life:
                instance = Instance.objects.get(pk=view.key)
                instance.advance(event, now)
                instance.save()
