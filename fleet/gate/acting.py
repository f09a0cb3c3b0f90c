"""The one way to change the fleet, whoever asks.

Fetch; then, in one short transaction, check the lease, judge and store the intent; then call Vast.ai.
"""

import logging
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import vast
from fleet import snapshot
from fleet.clients import Outside
from fleet.gate import execution, launch, lineage, market_switch
from fleet.leases import Held
from fleet.models import Action, Instance, Outcome, Summary, locked
from fleet.models.fields import storable
from fleet.operator.input_checks import NAME_LIMIT
from fleet.rules import drain
from fleet.rules import gate as rules
from fleet.rules.gate import Actor, Ruling
from fleet.rules.lifecycle import Cause, Kind, Phase
from fleet.rules.plan import rollout
from fleet.rules.policy import Policy
from fleet.rules.state import FleetState, InstanceState
from fleet.rules.steps import REMOVES, Step
from fleet.sync import account, observe

logger = logging.getLogger(__name__)

APPROVAL_LASTS = timedelta(hours=1)
# A request that gets the same answer again within this time is counted on the earlier row, not logged anew.
REPEAT = timedelta(minutes=30)
REASON_LIMIT, REASONING_LIMIT = 1000, 8000
OUTCOMES = {
    Ruling.ALLOW: Outcome.UNCONFIRMED,
    Ruling.REFUSE: Outcome.REFUSED,
    Ruling.OBSERVE: Outcome.OBSERVED,
    Ruling.ASK: Outcome.AWAITING_APPROVAL,
}


@dataclass(frozen=True, slots=True)
class Asker:
    actor: Actor
    name: str = ""
    lease: Held | None = None
    summary: Summary | None = None  # the summary on which the decision was made; by default the latest
    reasoning: str = ""
    override: bool = False  # an operator has confirmed going against rules 6 to 10
    needs_approval: bool = False  # hold launches for a click, whatever the mode


@dataclass(frozen=True, slots=True)
class Request:
    kind: Kind
    reason: str
    instance_id: int | None = None  # Vast.ai's id, not our primary key
    offer: vast.Offer | None = None
    cause: Cause = Cause.ASKED
    disk_gb: int | None = None  # The offer must have been priced with this disk size.
    min_rate: float = 0  # can only raise the pass mark
    pinned: bool = False

    @classmethod
    def of(cls, step: Step) -> "Request":
        return cls(step.kind, step.reason, step.instance.id if step.instance else None, step.offer, step.cause)


class NotWaiting(Exception):
    """The action is not waiting for approval, or has stopped waiting."""


def act(outside: Outside, request: Request, asker: Asker, *, approving: Action | None = None) -> Action:
    """Judge the request on fresh state, carry it out if allowed, and return its row in the log.

    Raises LeaseLost, and NotWaiting. A failure at Vast.ai is an outcome, not an error.
    """
    observe.refresh(outside)
    if request.kind in (Kind.LAUNCH, Kind.DESTROY) and account.has_changed(outside):
        observe.list_instances(outside)
    order = None
    with locked() as status:
        if asker.lease:
            asker.lease.renew()
        now = outside.clock.now()
        action = _approved(approving, asker, now) if approving else _draft(request, asker, now)
        state = snapshot.load(now)
        verdict = rules.check(
            _step(request, state),
            Actor(action.actor),
            state,
            override=asker.override,
            approved=approving is not None,
            ask=asker.needs_approval,
        )
        step = verdict.step
        action.cause, action.outcome = step.cause, OUTCOMES[verdict.ruling]
        action.rule, action.verdict = verdict.rule, verdict.text
        if step.instance:
            action.instance_id, action.machine_id = step.instance.key, step.instance.config.machine_id
        if verdict.ruling != Ruling.ALLOW:
            return _log_untaken(action, request, now)
        if step.offer:
            order = launch.reserve(
                step.offer,
                replace(state, policy=_terms(request, state, action.actor)),
                cause=step.cause,
                min_rate=request.min_rate,
                pinned=request.pinned,
            )
            action.instance, action.offer_id = order.instance, step.offer.id
        elif step.instance:
            action.departed_at = now if step.kind in REMOVES and state.may_be_live(step.instance) else None
            drains = _drains(step, step.instance, state, outside, insists=asker.override)
            meant = replace(step, cause=Cause.ORDERED) if action.actor == Actor.OPERATOR else step
            row = Instance.objects.get(pk=step.instance.key)
            row.finishing = drains and not step.fault and drain.finishes_market(step.instance, state)
            execution.intend(row, meant, now, drain_first=drains)
            action.outcome = Outcome.DRAINING if drains else action.outcome
        if step.cause == Cause.SCOUT:
            status.market_seen_at = now
            status.save()
        action.save()
        lineage.link(action)

    # Nothing may hold up a halt, so in a halt the market switch is left to the monitor's next pass.
    if state.sales.selling and step.cause != Cause.HALT:
        market_switch.keep(outside)
    if order:
        launch.create(outside, order)
    else:
        execution.carry_out(outside, Instance.objects.get(pk=action.instance_id or 0), step.kind)
    action.refresh_from_db()
    logger.info("%s: %s. %s %s", action, action.outcome, action.reason, action.result)
    return action


def _step(request: Request, state: FleetState) -> Step:
    instance = next((i for i in state.instances if i.id and i.id == request.instance_id), None)
    return Step(request.kind, request.cause, storable(request.reason, REASON_LIMIT), instance, request.offer)


def _terms(request: Request, state: FleetState, actor: str) -> Policy:
    """The policy as it applies to this one launch. An operator's own deploy can serve as a canary."""
    policy, canary = state.policy, request.cause == Cause.ROLLOUT or actor == Actor.OPERATOR
    return policy.model_copy(
        update={
            "image": rollout.image_for(state, canary=canary),
            "disk_gb": request.disk_gb or policy.disk_gb,
        }
    )


def _drains(step: Step, instance: InstanceState, state: FleetState, outside: Outside, *, insists: bool) -> bool:
    at_once = step.cause in (Cause.HOLD, Cause.STORAGE)
    if step.kind not in REMOVES or at_once or instance.phase not in (Phase.WORKING, Phase.DRAINING):
        return False
    if step.cause == Cause.HALT and state.halt and (state.halt.at_once or state.blind):
        return False
    if insists and (instance.protected or instance.phase == Phase.DRAINING):
        return False
    others = replace(state, instances=tuple(other for other in state.instances if other is not instance))
    if instance.phase == Phase.WORKING:  # An earlier drain's cordon has been lifted.
        instance = replace(instance, cordoned_at=None)
    return bool(drain.waits_for(instance, others, can_cordon=bool(outside.web or instance.node)))


def _draft(request: Request, asker: Asker, now: datetime) -> Action:
    return Action(
        created_at=now,
        updated_at=now,
        kind=request.kind,
        actor=asker.actor,
        author=asker.name[:NAME_LIMIT],
        reason=storable(request.reason, REASON_LIMIT),
        reasoning=storable(asker.reasoning, REASONING_LIMIT),
        summary=asker.summary or Summary.objects.first(),
        vast_id=request.instance_id,
        offer_id=request.offer.id if request.offer else None,
        machine_id=request.offer.machine_id if request.offer else None,
    )


def _approved(action: Action, asker: Asker, now: datetime) -> Action:
    """Takes the action out of the queue before the state is read, so that it does not count against its own limits."""
    waiting = Action.waiting(now).filter(pk=action.pk)
    if not waiting.update(outcome=Outcome.UNCONFIRMED, decided_by=asker.name, offer=None, updated_at=now):
        raise NotWaiting(f"Action {action.pk} is not waiting for approval.")
    return Action.objects.get(pk=action.pk)


def _log_untaken(action: Action, request: Request, now: datetime) -> Action:
    same = {name: getattr(action, name) for name in ("kind", "vast_id", "machine_id", "outcome", "rule", "withdrawn")}
    if action.outcome == Outcome.AWAITING_APPROVAL:
        action.expires_at = now + APPROVAL_LASTS
        action.offer = request.offer.row if request.offer else None
        earlier = Action.objects.filter(**same, offer_id=action.offer_id, expires_at__gt=now).first()
    else:
        earlier = Action.objects.filter(**same, actor=action.actor, updated_at__gt=now - REPEAT).first()
    if earlier and not action.pk and action.actor != Actor.OPERATOR:
        earlier.count, earlier.updated_at, earlier.verdict = earlier.count + 1, now, action.verdict
        earlier.offer_id = action.offer_id  # The same machine is offered under new ids.
        action = earlier
    action.save()
    lineage.link(action)
    return action
