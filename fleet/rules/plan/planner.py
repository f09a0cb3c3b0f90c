"""What the rules would do now, each step with its reason."""

from collections.abc import Sequence
from datetime import timedelta

from fleet.rules.health import assess
from fleet.rules.lifecycle import RUNNING, Kind
from fleet.rules.plan import ahead, hindered, release, repair
from fleet.rules.plan.challenge import challenge
from fleet.rules.plan.draft import Draft, Plan
from fleet.rules.plan.growth import Growth
from fleet.rules.plan.halting import halting
from fleet.rules.plan.second_thoughts import reconsidered
from fleet.rules.plan.shedding import shedding
from fleet.rules.state import FleetState
from vast import Offer

__all__ = ["Plan", "plan"]

# The plan stops counting on an instance this long before its contract ends, so that a successor can boot.
SUCCESSION = timedelta(hours=2.5)


def plan(state: FleetState, offers: Sequence[Offer] | None = None) -> Plan:
    """Makes the plan. Without `offers`, the plan launches nothing, but says whether a search is worth its quota."""
    made = _drafted(state, offers)
    if not state.halt:
        made.steps = list(reconsidered(made, state, _drafted))
    return made


def _drafted(state: FleetState, offers: Sequence[Offer] | None = None) -> Plan:
    health = assess(state)
    running = [i for i in state.instances if i.phase in RUNNING and not repair.past_mending(i, state, health)]
    ours = state.rate_of(i for i in running if health.sound(i, state) and not i.restraint)
    live_rate = state.other_rate + ours
    result = Plan(health, ahead.want(state, live_rate), live_rate, state.rate_of(running) - ours)
    if state.halt:
        result.steps = [*halting(state, state.halt), *(() if state.listing_error else repair.unstopped(state))]
        return result
    if state.listing_error:
        shed = () if state.other_account else shedding(state, health, Draft(state, result, running).staying())
        result.steps = [step for step in shed if step.kind == Kind.STOP]
        result.obstacle = f"Vast.ai's list of instances cannot be read: {state.listing_error}"
        return result

    lasting = [i for i in running if not i.ends_at or i.ends_at - state.now > SUCCESSION]
    draft = Draft(state, result, lasting if result.want.grow_below else running)
    draft.take(repair.holds(state, health))
    draft.take(repair.repairs(state, health))
    draft.take(hindered.stops(state))
    draft.take(repair.unstopped(state))
    draft.take(shedding(state, health, draft.staying()))
    draft.take(release.unwelcome(draft))
    draft.take(release.losing(draft))
    draft.take(release.surplus(draft))
    Growth(draft).run(offers)
    challenge(draft, offers)
    draft.take(release.expired(draft))
    return result
