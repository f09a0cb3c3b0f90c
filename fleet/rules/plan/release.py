"""Releases the instances that work but are no longer wanted."""

from collections.abc import Iterator
from datetime import timedelta

from fleet.rules import hindrances, profit
from fleet.rules.faults import RECENT
from fleet.rules.lifecycle import Cause, Kind, Phase
from fleet.rules.limits import ROUNDING, no_room
from fleet.rules.plan import ahead, parking, rollout, scouting
from fleet.rules.plan.draft import Draft
from fleet.rules.plan.sizing import RESTART_PACE
from fleet.rules.state import FleetState, InstanceState, Stance
from fleet.rules.steps import Step
from fleet.rules.words import per_thousand, span

# The worker that runs the market's intake task counts at this share of its cost, so that it is released later. That
# task ignores a cordon, and killing it stalls the whole cluster for a quarter of an hour.
INTAKE_DISCOUNT = 0.5
# If the dearest worker cannot be spared, a smaller and cheaper one may go instead, but only once no instance has joined
# for this long. Otherwise each challenger would be released as it arrived.
OUT_OF_TURN_AFTER = timedelta(hours=4)
SCOUT_REPORTS = timedelta(minutes=30)


def unwelcome(draft: Draft) -> Iterator[Step]:
    state = draft.state
    for instance in draft.counted():
        if state.stance(instance.config.machine_id) == Stance.BLOCKED:
            yield Step(Kind.DESTROY, Cause.BLOCKED, "Its machine is blocked.", instance)
    # A rollout boots new instances beside the old ones. If the limits leave no room for that, the old ones are
    # destroyed first, one at a time.
    settled = all(i.is_live(state.now) or i.phase == Phase.STOPPED for i in state.instances) and not draft.leaving
    if settled and rollout.wanted(state, draft.counted(), draft.plan.want.shrink_to or 0):
        dearest = max(rollout.outdated(state), key=state.running_cost)
        if no_room(state, dearest.dph) and not hindrances.place(state)[1]:
            reason = f"It has {rollout.the_old(dearest, state)}, and makes room for the new."
            yield Step(Kind.DESTROY, Cause.ROLLOUT, reason, dearest)


def losing(draft: Draft) -> Iterator[Step]:
    """Parks the workers that cost more than the market pays, unless own sectors want them."""
    state, wanted = draft.state, draft.plan.want
    if state.blind or not state.sales.price or not (state.demand.market or state.sales.under_cost):
        return
    # Workers that were started for a backlog of own sectors stay until the backlog is cleared.
    backlog = min(state.policy.target_rate, RESTART_PACE * state.demand.own_waiting)
    own = ahead.own_need(state) if state.demand.market else max(wanted.rate, backlog)
    for instance in line(draft):
        rest = [other for other in draft.counted() if other is not instance]
        spare = len(rest) >= ahead.minimum(state) and state.other_rate + state.rate_of(rest) >= own
        if spare and profit.loses(instance, state) and not scouting.awaits_price(instance, state):
            paid, cost = per_thousand(state.sales.price.lately or 0), per_thousand(state.running_cost(instance))
            reason = f"The market pays {paid}, under its running cost of {cost}. It is parked with its downloads."
            yield Step(Kind.STOP, Cause.LOSS, reason, instance)


def line(draft: Draft) -> list[InstanceState]:
    """The instances that the plan may release, in the order of release. The first is the one to challenge."""
    state = draft.state

    def place(instance: InstanceState) -> tuple[bool, float]:
        return state.stance(instance.config.machine_id) != Stance.PREFER, keeping_cost(instance, state)

    return sorted((i for i in draft.counted() if not (i.pinned or i.protected)), key=place, reverse=True)


def keeping_cost(instance: InstanceState, state: FleetState) -> float:
    """The instance's cost per proof, as it counts when the plan chooses which one to release."""
    return state.running_cost(instance) * (INTAKE_DISCOUNT if instance.intake and state.demand.market else 1)


def surplus(draft: Draft) -> Iterator[Step]:
    """Releases the dearest instances, for as long as the rest give enough capacity."""
    state, wanted, health = draft.state, draft.plan.want, draft.plan.health
    idle = state.demand.idle_long
    spare = draft.plan.live_rate + draft.plan.coming_rate - (wanted.shrink_to or 0) + ROUNDING
    if wanted.shrink_to is None or (health.outage and not idle):
        return
    if not any(state.rate(instance.config) <= spare for instance in draft.counted()):
        return
    old = rollout.outdated(state)
    canaries = [i for i in draft.counted() if i.build == state.policy.build] if rollout.on_trial(state) else []
    in_turn = not (idle or old) and any(state.now - i.life.since < OUT_OF_TURN_AFTER for i in draft.counted())
    for instance in sorted(line(draft), key=lambda i: not idle or health.sound(i, state)):
        sound = health.sound(instance, state)
        if scouting.awaits_price(instance, state) and state.sales.under_cost:
            continue
        # A restarted instance stays until we know whether the restart helped, so that its machine's record learns.
        watched = instance.life.remedied_at and state.now - instance.life.remedied_at < 1.5 * RECENT
        if not idle and (not sound or watched or (old and instance not in old)):
            continue
        # A booting instance may never work, so its capacity cannot justify releasing a sound worker.
        rest = [i for i in draft.counted() if i is not instance]
        sure = [i for i in rest if not sound or (health.sound(i, state) and i not in canaries)]
        rest_rate = state.other_rate + state.rate_of(sure)
        if len(rest) < ahead.minimum(state) or rest_rate < wanted.shrink_to:
            if in_turn:
                return
            continue
        if idle:
            yield _release(draft, instance, Cause.IDLE, f"{wanted.why}.")
        else:
            cost = per_thousand(state.running_cost(instance))
            flaw = f"has {rollout.the_old(instance, state)}" if old else f"has a running cost of {cost}"
            reason = (
                f"The others give {rest_rate:.0f} proofs/h where {wanted.rate:.0f} are wanted, and this one {flaw}."
            )
            yield _release(draft, instance, Cause.SURPLUS, reason)


def expired(draft: Draft) -> Iterator[Step]:
    state = draft.state
    # Parked instances may soon be needed if the market's queue is full, or if a scout is about to find work.
    wanted = state.sales.full_since and state.sales.flow_hours is None
    wanted = wanted or any(i.life.scout and state.now - i.life.since < SCOUT_REPORTS for i in state.instances)
    for instance in state.instances:
        idle = instance.phase == Phase.STOPPED and not draft.plan.step_for(instance)
        if wanted and parking.may_start(instance, state) and profit.pays_for(instance, state):
            continue
        if not idle or ahead.wants_parked(instance, state, draft.plan.live_rate):
            continue
        if reason := parking.expiry(instance, state):
            yield Step(Kind.DESTROY, Cause.IDLE, reason, instance)


def _release(draft: Draft, instance: InstanceState, cause: Cause, reason: str) -> Step:
    state = draft.state
    worth = parking.worth(instance, state)
    if worth and draft.plan.health.sound(instance, state) and parking.is_good_value(instance, state):
        return Step(Kind.STOP, cause, f"{reason} It is parked with its downloads for up to {span(worth)}.", instance)
    return Step(Kind.DESTROY, cause, reason, instance)
