"""Boot a challenger when it should beat the dearest worker even after its start-up. The loser is then released."""

from collections.abc import Sequence
from math import exp

from fleet.rules import rollout
from fleet.rules.demand import DemandState
from fleet.rules.draft import Draft
from fleet.rules.limits import LAUNCH_LOOP, Commitment
from fleet.rules.ranking import Candidate, rank
from fleet.rules.state import FleetState, InstanceState, Phase, Stance
from fleet.rules.steps import Cause, Kind, Step
from fleet.rules.words import per_thousand
from vast import Offer

# A search costs quota, so it looks only in the first cycle of each half hour.
EVERY_MINUTES, CYCLE_MINUTES = 30, 5
MARGIN = 0.95
MEASURED_HOURS = 0.5


def challenge(draft: Draft, offers: Sequence[Offer] | None) -> None:
    state, plan = draft.state, draft.plan
    if not (dearest := _defender(draft)):
        return
    if offers is None:
        plan.browsing = state.now.minute % EVERY_MINUTES < CYCLE_MINUTES
        return
    to_beat, paying = state.running_cost(dearest), Commitment.planned(state)
    taken = {instance.config.machine_id for instance in state.instances}
    fit = [c for c in rank(offers, state) if not (c.objection or c.stance == Stance.AVOID or c.config[0] in taken)]
    for candidate in sorted(fit, key=lambda candidate: _hoped_cost(candidate, state)):
        hoped = _hoped_cost(candidate, state)
        if hoped >= MARGIN * to_beat:
            return
        if not paying.launching(candidate.offer, state).strain(state):
            hope = f", or {per_thousand(hoped)} if it is as fast as the better of its kind" * (hoped < candidate.cost)
            reason = (
                f"A challenger to {dearest.name}, which costs {per_thousand(to_beat)}: "
                f"{candidate.describe(state)} with its boot{hope}."
            )
            plan.steps.append(Step(Kind.LAUNCH, Cause.CHALLENGE, reason, offer=candidate.offer))
            return


def _defender(draft: Draft) -> InstanceState | None:
    """One contest at a time, in a fleet that is otherwise at rest, against a worker that has been measured."""
    state, plan = draft.state, draft.plan
    if not state.policy.challengers or state.demand.state != DemandState.ACTIVE or plan.steps or plan.obstacle:
        return None
    if plan.needs_offers or state.broke:
        return None
    if plan.health.outage or state.awaiting or state.failed_launches >= LAUNCH_LOOP or rollout.outdated(state):
        return None
    running = [instance for instance in state.instances if instance.phase != Phase.STOPPED]
    if not all(plan.health.sound(i, state) and state.record(i.config).busy_hours >= MEASURED_HOURS for i in running):
        return None
    free = [i for i in running if not i.pinned and state.stance(i.config.machine_id) != Stance.PREFER]
    dearest = max(free, key=state.running_cost, default=None)
    # One that the rest could do without is about to go anyway.
    if dearest and plan.live_rate - state.rate(dearest.config) < plan.want.rate:
        return dearest
    return None


def _hoped_cost(candidate: Candidate, state: FleetState) -> float:
    """A good find is kept for days and a poor one for an hour, so an untried machine gets the benefit of the doubt."""
    return candidate.cost * exp(-min(candidate.spread, state.experience.scatter))
