"""Why the plan would pass over an offer, if it wanted one more instance now."""

from collections.abc import Iterable

from fleet.rules import hindrances, profit
from fleet.rules.limits import Commitment, no_room
from fleet.rules.plan.planner import plan
from fleet.rules.plan.sizing import own_need
from fleet.rules.ranking import Candidate
from fleet.rules.state import FleetState


def every_offer(state: FleetState) -> str:
    """What keeps the plan from renting anything at all, or ""."""
    if state.broke:
        return "the Vast.ai account has no credit"
    if not state.policy.image:
        return "no worker image is set (policy image)"
    full = no_room(state, 0.01)
    return hindrances.place(state)[1] or (f"with one more, {full}" if full else "")


def reasons(candidates: Iterable[Candidate], state: FleetState) -> dict[int, str]:
    """The reason against each offer, or "", by the offer's id. It leaves out what `every_offer` says."""
    paying, planned = Commitment.planned(state), plan(state)
    taken = {each.config.machine_id for each in state.instances} | {each.config.machine_id for each in state.awaiting}
    full, running = no_room(state, 0.01), sum(instance.life.running for instance in state.instances)
    at_any_price = running < state.policy.min_instances or planned.live_rate + planned.coming_rate < own_need(state)

    def reason(candidate: Candidate) -> str:
        if candidate.objection:
            return candidate.objection
        if candidate.config.machine_id in taken:
            return "we already rent this machine, or have asked for it"
        if not at_any_price and (loss := profit.against(candidate.cost, state, scout=not running)):
            return loss
        strain = not full and paying.launching(candidate.offer, state).strain(state)
        return f"with it, {strain}" if strain else ""

    return {candidate.offer.id: reason(candidate) for candidate in candidates}
