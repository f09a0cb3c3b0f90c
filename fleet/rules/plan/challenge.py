"""Boots a challenger: an offer that should beat the dearest worker even after paying for its boot.

Whichever of the two then costs more per proof is released.
"""

from collections.abc import Iterator, Sequence

from fleet.rules import hindrances
from fleet.rules.demand import DemandState
from fleet.rules.lifecycle import Cause, Kind, Phase
from fleet.rules.limits import LAUNCH_LOOP, Commitment
from fleet.rules.plan import release, rollout
from fleet.rules.plan.draft import Draft
from fleet.rules.ranking import Candidate, rank
from fleet.rules.state import FleetState, InstanceState, Stance
from fleet.rules.steps import Step
from fleet.rules.words import per_thousand
from vast import Offer

# A search uses Vast.ai's quota, so the plan looks for challengers only in the first cycle of each half hour.
EVERY_MINUTES, CYCLE_MINUTES = 30, 5
MARGIN = 0.95
MEASURED_HOURS = 0.5


def challenge(draft: Draft, offers: Sequence[Offer] | None) -> None:
    state, plan = draft.state, draft.plan
    if not (dearest := _defender(draft)):
        return
    plan.contest = True
    if offers is None:
        plan.browsing = state.now.minute % EVERY_MINUTES < CYCLE_MINUTES
        return
    to_beat = release.keeping_cost(dearest, state)
    # A challenger would be released again unless the better offers together can take over the defender's work.
    enough = (plan.want.rate if plan.want.loose else plan.want.shrink_to) or 0
    short = enough - plan.live_rate + state.rate(dearest.config)
    better = list(_better(offers, MARGIN * to_beat, state))
    if better and sum(candidate.rate for candidate in better) >= short:
        reason = (
            f"A challenger to {dearest.name}, whose running cost is {per_thousand(state.running_cost(dearest))}: "
            f"{better[0].describe(state)} with its boot{better[0].hope}."
        )
        plan.steps.append(Step(Kind.LAUNCH, Cause.CHALLENGE, reason, offer=better[0].offer))


def _better(offers: Sequence[Offer], cost: float, state: FleetState) -> Iterator[Candidate]:
    """The machines that may beat this cost, best first, and only as many as fit within the limits together."""
    paying, taken = Commitment.planned(state), {instance.config.machine_id for instance in state.instances}
    for candidate in rank(offers, state):
        if candidate.objection or candidate.stance == Stance.AVOID or candidate.config.machine_id in taken:
            continue
        if candidate.hoped_cost < cost and not (more := paying.launching(candidate.offer, state)).strain(state):
            paying = more
            taken.add(candidate.config.machine_id)
            yield candidate


def _defender(draft: Draft) -> InstanceState | None:
    """The worker to challenge, or None.

    Only one contest runs at a time. The fleet must be otherwise at rest, and its workers must have been measured.
    """
    state, plan = draft.state, draft.plan
    if not state.policy.challengers or state.demand.state != DemandState.ACTIVE or plan.steps or plan.obstacle:
        return None
    if plan.needs_offers or state.broke or hindrances.place(state)[1]:
        return None
    if plan.health.outage or state.awaiting or state.failed_launches >= LAUNCH_LOOP or rollout.outdated(state):
        return None
    running = [instance for instance in state.instances if instance.phase != Phase.STOPPED]
    if not all(plan.health.sound(i, state) and state.record(i.config).busy_hours >= MEASURED_HOURS for i in running):
        return None
    dearest = next(iter(release.line(draft)), None)
    if not dearest or state.stance(dearest.config.machine_id) == Stance.PREFER:
        return None
    # A worker that the rest of the fleet can do without is about to be released anyway.
    return dearest if plan.live_rate - state.rate(dearest.config) < plan.want.rate else None
