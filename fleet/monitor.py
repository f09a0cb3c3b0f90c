"""The monitor's pass: look, remember, take the steps that cannot wait, and keep the alerts true."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.db import DatabaseError

from fleet import retention, snapshot, stages
from fleet.clients import Outside
from fleet.gate import Asker, Request, act, approvals, drains, execution, halts, last_resort, market_switch
from fleet.leases import Held, LeaseLost, lease
from fleet.machines import offers
from fleet.models import Action, Instance, locked
from fleet.money import account_credit
from fleet.operator import alerts, approval_alert, overrides
from fleet.readouts.diagnosis import explain_stall
from fleet.rules import profit
from fleet.rules.concerns import concerns
from fleet.rules.gate import Actor
from fleet.rules.health import assess
from fleet.rules.hindrances import hindrance
from fleet.rules.lifecycle import after
from fleet.rules.limits import disks_breach
from fleet.rules.plan.planner import Plan, plan
from fleet.rules.ranking import rank
from fleet.rules.state import FleetState
from fleet.rules.steps import OUTRANK
from fleet.stages import stage
from fleet.sync import scout_costs, strays, trends
from fleet.sync.observe import observe

logger = logging.getLogger(__name__)


def run(outside: Outside) -> list[Action]:
    """One pass, unless another is under way. Only bad settings make it raise."""
    actions: list[Action] = []
    try:
        with lease("monitor") as held:
            if held:
                _pass(outside, held, actions)
    except LeaseLost as error:
        logger.warning("%s", error)
    except DatabaseError as error:
        last_resort.take_over(outside, error)
    return actions


def _pass(outside: Outside, held: Held, actions: list[Action]) -> None:
    now = outside.clock.now
    began = now()
    with stage("the schedule"):
        overrides.keep_up(now())
    observe(outside)
    held.renew()
    with stage("the proof market"):
        market_switch.keep(outside)
    with stage("drains"):
        drains.advance(outside)
    with stage("repeating unconfirmed calls"):
        execution.pursue(outside)
    with stage("reading the credit and charges"):
        account_credit.keep_up(outside)
    with stage("approvals"):
        approvals.expire(now())
        approval_alert.keep(now())
    with stage("looking for strays"):
        strays.keep_alert(now())
    with stage("planning", unless=DatabaseError), _or_last_resort(outside):
        state = _assessed(now())
        now_planned = plan(state)
        _report(state, now_planned)
        for step in now_planned.steps:
            if step.urgent and (step.cause in OUTRANK or not state.policy.paused):
                with stage(f"the step to {step.kind}", unless=DatabaseError), _or_last_resort(outside):
                    actions.append(act(outside, Request.of(step), Asker(Actor.MONITOR, lease=held)))
    with stage("the halt"):
        halts.keep_up(now())
    with stage("dropping old rows"):
        retention.keep_up(now())
    stages.resolve_passed(stages.MONITOR, began)


@contextmanager
def _or_last_resort(outside: Outside) -> Iterator[None]:
    """If the plan or the gate breaks, a halt or a limit must still stop instances."""
    try:
        yield
    except (LeaseLost, DatabaseError):
        raise
    except Exception:
        logger.warning("%s", last_resort.stop(outside))
        raise


def _report(state: FleetState, now_planned: Plan) -> None:
    with stage("alerts"):
        found = concerns(state, now_planned)
        told = [explain_stall(c, state, now_planned.health) if c.key == "stalled" else c for c in found]
        alerts.sync(told, "monitor", state.now)
    with stage("the charts"):
        trends.record(state, now_planned)


def _assessed(now: datetime) -> FleetState:
    """Store since when the fleet has been in trouble, and return the state that knows it."""
    with locked() as status:
        state = snapshot.load(now)
        staying = [instance for instance in state.instances if not instance.life.doomed]
        status.overfull_since = (status.overfull_since or now) if disks_breach(state, staying) else None
        changed = _time_hindrances(state)
        if state.sales.selling:
            status.sales = state.sales = scout_costs.with_scouts(profit.costed(state, _best_offer(state)), now)
        if not (state.blind or state.listing_error):
            health = assess(state)
            status.outage_since = (status.outage_since or now) if health.troubled else None
            for view in state.instances:
                if after(view.life, event := health.of(view), now) != view.life:
                    instance, changed = Instance.objects.get(pk=view.key), True
                    instance.advance(event, now)
                    instance.save()
        status.save()
    changed |= (status.outage_since, status.overfull_since) != (state.outage_since, state.overfull_since)
    return snapshot.load(now) if changed else state


def _best_offer(state: FleetState) -> float | None:
    """What a new rental would cost, by the latest searches, if we have none."""
    found = offers.stored(state.policy, state.now) if state.sales.price and not state.instances else ()
    return min((candidate.cost for candidate in rank(found, state) if not candidate.objection), default=None)


def _time_hindrances(state: FleetState) -> bool:
    """Whether one has begun or ended."""
    turned = [view for view in state.instances if bool(hindrance(view, state)) != bool(view.held_since)]
    for view in turned:
        view.held_since, view.freed_at = (None, state.now) if view.held_since else (state.now, view.freed_at)
        Instance.objects.filter(pk=view.key).update(held_since=view.held_since, freed_at=view.freed_at)
    return bool(turned)
