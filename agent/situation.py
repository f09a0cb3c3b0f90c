"""The summary's lines that keep its figures from misleading: what fails, what cannot be seen, and what is held back."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db.models import Count, Q

from agent.knowledge import holds, proposals
from curio.types import Blame
from fleet.models import Attempt
from fleet.operator import overrides
from fleet.readouts import layout
from fleet.readouts.performance import InstancePerf, MachinePerf
from fleet.rules.demand import HOUR
from fleet.rules.limits import Commitment
from fleet.rules.plan import scouting
from fleet.rules.plan.planner import Plan
from fleet.rules.state import FleetState
from fleet.rules.timetable import next_turn
from fleet.rules.words import counted, span

WHOSE = {
    Blame.MACHINE: "the machine's fault",
    Blame.BAD_PROOF: "bad proofs",
    Blame.NETWORK: "the market's or the network's fault",
    Blame.INPUT: "the input's fault",
    Blame.CLUSTER: "the cluster's fault",
    Blame.UNKNOWN: "of unknown cause",
}
MOST_NAMED, MOST_SCHEDULED, YEAR_HOURS = 3, 2, 8760


def lines(state: FleetState) -> Iterator[str]:
    paying = Commitment.of(state)
    if breach := paying.breach(state):
        yield f"Over a limit: {breach}."
    if state.credit is None:
        yield "Credit at Vast.ai: not known."
    else:
        soon = 0 < state.credit < paying.hourly * YEAR_HOURS
        lasts = f", which lasts {span(HOUR * state.credit / paying.hourly)}" if soon else ""
        yield f"Credit at Vast.ai: ${state.credit:,.2f}{lasts}."
    yield from _schedule(state)
    yield from failures(state)
    if state.demand.market_unseen:
        yield f"The proof market cannot be seen, so it may have work. {_scout(state)}"


def at_rest(state: FleetState, plan: Plan) -> str:
    """For a plan with no step."""
    if state.halt:
        return "No step, since the fleet is halted."
    if state.blind or plan.health.outage:
        trouble = "Curio cannot be read" if state.blind else "most of the fleet has failed together"
        return f"No step can mend this: {trouble}, so the fleet is held as it is."
    if plan.needs_offers:
        why = "nothing is rented during the pause" if state.policy.paused else "no offer has been chosen yet"
        return f"The plan wants more capacity, but {why}."
    if state.demand.market_unseen:
        return f"No step until the market can be seen. {_scout(state)}"
    if state.demand.state == "stalled" or plan.health.faults or Commitment.of(state).breach(state) or _troubled(state):
        return "No step for now, although all is not well: see above."
    return f"Nothing to do. {plan.want.why}."


def waiting_on_operator(state: FleetState) -> Iterator[str]:
    for held in holds.by_entry(holds.in_force(state.now))[:MOST_NAMED]:
        yield f"On hold: {holds.describe(held)} {holds.cost(held)}"
    for proposal in proposals.pending(state.now).exclude(message=None)[:MOST_NAMED]:
        yield f"{str(proposal).capitalize()}, for {proposal.about}, waits for a click: {proposal.change}"


def failures(state: FleetState, machine_id: int = 0) -> Iterator[str]:
    """Of the whole fleet, or of one machine."""
    whose = Q(instance__machine=machine_id) if machine_id else Q(instance__isnull=False)
    recent = Attempt.objects.filter(whose, at__gt=state.now - HOUR)
    failed = recent.filter(ok=False).exclude(blame="").values_list("blame", "cause")
    if found := list(failed.annotate(count=Count("id")).order_by("-count", "blame", "cause")):
        kinds = (f"{n} {WHOSE[Blame(blame)]}{f' ({cause})' * bool(cause)}" for blame, cause, n in found[:MOST_NAMED])
        total, done = sum(n for *_, n in found), recent.filter(ok=True).count()
        yield f"Failed in the last hour: {total} of {counted(total + done, 'attempt')}; {', '.join(kinds)}."
        if total > done and not machine_id:
            yield "Capacity is what live workers could do if their attempts passed. The flow shows what gets done."


def besides(perfs: Iterable[InstancePerf | MachinePerf]) -> str:
    """To follow a count of errors, which are only the failures that a machine is blamed for."""
    others = sum(sum(each.failures.values()) - each.errors for each in perfs if isinstance(each, MachinePerf))
    return f" of its own ({counted(others, 'failure')} for other reasons)" if others > 0 else " of its own"


def _schedule(state: FleetState) -> Iterator[str]:
    """The changes that turn soonest. A confirmed proposal that merely runs out is shown beside its directive."""
    now, zone = state.now, state.policy.zone
    if zone.key != "UTC":
        yield f"The operator's time_zone is {zone}, where it is {now.astimezone(zone):%A %H:%M}."
    changes = overrides.timetable(state.policy).changes.values()
    timed = [change for change in changes if change.weekly or not (change.proposed and change.open)]
    timed.sort(key=lambda change: next_turn(change, now, zone))
    for change in timed[:MOST_SCHEDULED]:
        how = "not wholly applied" if change.problem else "in force" if change.open else "to come"
        yield f"{str(change).capitalize()}, {how}, {change.timing(now, zone)}: {change.settings}."
    if rest := len(timed[MOST_SCHEDULED:]):
        yield f"Left out: {counted(rest, 'more scheduled change')}."


def _troubled(state: FleetState) -> bool:
    return any(layout.held(i, state) or i.recent_outside_errors > i.recent_proofs for i in state.instances)


def _scout(state: FleetState) -> str:
    if any(instance.life.running for instance in state.instances):
        return "It shows once a worker of ours is live."
    if not (at := scouting.next_at(state)):
        return "No scout will look, since scout_hours is 0."
    soon = at - state.now < timedelta(minutes=1)
    return "A scout is due now." if soon else f"The next scout goes at {at:%d %b %H:%M} UTC."
