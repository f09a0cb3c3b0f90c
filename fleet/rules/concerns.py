"""What an operator should be told now. Each concern keeps one alert open for as long as it holds."""

from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from typing import NamedTuple

from fleet.rules import first_proof, hindrances, versions
from fleet.rules.demand import STALLED_AFTER, DemandState
from fleet.rules.lifecycle import LEAVING, RUNNING
from fleet.rules.limits import BUDGET_HOURS, LAUNCH_LOOP, ROUNDING, Commitment
from fleet.rules.plan import rollout
from fleet.rules.plan.planner import Plan
from fleet.rules.policy import DEDICATED, parse_filter
from fleet.rules.state import BORNE_OUT_AFTER, SECOND_THOUGHTS, FleetState
from fleet.rules.words import counted, span

UNUSED_SHARE = 0.5
UNREAD = "reading our tables"  # the monitor's stage that fails when one of our tables is corrupt
UNHEEDED_AFTER = timedelta(minutes=10)


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


class Concern(NamedTuple):
    key: str
    severity: Severity
    text: str


def concerns(state: FleetState, plan: Plan) -> list[Concern]:
    found = [*_outages(state, plan), *_nodes(state), *_unheeded(state), *_images(state), *_versions(state)]
    return [*found, *_filter(state), *_losses(state), *_money(state, plan)]


def _outages(state: FleetState, plan: Plan) -> Iterator[Concern]:
    demand, health = state.demand, plan.health
    cost = f"The fleet bills ${Commitment.of(state).dph:.2f}/h meanwhile."
    if state.other_account:
        text = (
            f"{state.listing_error}. Nothing is rented, forgotten or destroyed. {cost} "
            "Put the right key back, or move the fleet with `proofherd account --move`."
        )
        yield Concern("account", Severity.CRITICAL, text)
    elif state.listing_error:
        text = f"Vast.ai cannot be read, so nothing is rented or destroyed: {state.listing_error}. {cost}"
        yield Concern("vast_unreadable", Severity.CRITICAL, text)
    if state.unread:
        text = f"The stage “{UNREAD}” failed ({state.unread}). Only limits and halts are enforced. {cost}"
        yield Concern(f"stage:{UNREAD}", Severity.CRITICAL, text)
    elif state.blind:
        yield Concern("curio_unreadable", Severity.CRITICAL, f"{demand.reason} The fleet is held as it is. {cost}")
    elif health.outage:
        fault = next((health.faults[i.key] for i in health.suspects if i.key in health.faults), None)
        text = (
            f"Most of the fleet failed together{f' (one {fault.text})' if fault else ''}, "
            f"and {demand.waiting} proofs wait. That points to the tunnel, the database or the image, "
            f"so no machine is blamed and the fleet is held. {cost}"
        )
        yield Concern("outage", Severity.CRITICAL, text)
    elif demand.state == DemandState.STALLED and demand.attended and not _warming_up(state):
        yield Concern("stalled", Severity.CRITICAL, f"{demand.reason} Workers are alive but finish nothing. {cost}")
    elif demand.state == DemandState.STALLED and _failed_with_none_coming(state, plan):
        yield Concern("stalled", Severity.CRITICAL, f"{demand.reason} No worker is proving. {cost}")
    if state.failed_launches >= LAUNCH_LOOP and not health.outage:
        text = f"{state.failed_launches} launches in a row have failed, so they are now tried one by one."
        yield Concern("launch_loop", Severity.CRITICAL, text)
    for instance in state.instances:
        if instance.pinned and (fault := health.faults.get(instance.key)) and fault.sure and not health.outage:
            text = f"Pinned {instance.name} {fault.text}, and bills ${instance.dph:.2f}/h until you unpin it."
            yield Concern(f"pinned:{instance.id}", Severity.WARNING, text)


def _nodes(state: FleetState) -> Iterator[Concern]:
    """Trouble on the hosts that run the dedicated layout's nodes."""
    held = [
        i
        for i in state.instances
        if i.node and not i.restraint
        if hindrances.held_for(i, state) >= hindrances.GRACE or not state.hosts[i.node.host].alive
    ]
    causes = [why for instance in held if (why := hindrances.at_our_end(instance, state))]
    alive = [host for host in state.hosts.values() if host.alive]
    if causes:
        text = (
            f"{counted(len(causes), 'rental')} cannot work, since {'; and '.join(list(dict.fromkeys(causes))[:3])}. "
            f"The fault seems to be at our end, so no machine is blamed. They bill "
            f"${sum(i.billing for i in held):.2f}/h, and are stopped after hold_hours ({state.policy.hold_hours:g})."
        )
        yield Concern("nodes", Severity.CRITICAL, text)
    elif state.policy.layout == DEDICATED and all(host.problem for host in alive):
        why = f"{alive[0].name} can start no node: {alive[0].problem}" if alive else hindrances.NO_HOST
        mend = "" if alive else " Run it, or `proofherd serve`, on a cluster host that has curio and ssh."
        yield Concern("nodes", Severity.CRITICAL, f"Nothing is rented, since {why}.{mend}")


def _unheeded(state: FleetState) -> Iterator[Concern]:
    """Reports each instance that Vast.ai has not stopped or destroyed as asked, or lists above the agreed price."""
    for instance in state.instances:
        name, waited = instance.name.capitalize(), state.now - instance.life.since
        if instance.phase in LEAVING.values() and waited >= UNHEEDED_AFTER:
            text = (
                f"{name} has been {instance.phase} for {span(waited)}, and Vast.ai has not confirmed it. It may bill "
                f"${instance.dph:.2f}/h meanwhile. We ask each minute; you can also use Vast.ai's console."
            )
            yield Concern(f"unheeded:{instance.id}", Severity.CRITICAL, text)
        if instance.claimed_dph:
            text = f"{name} is listed at ${instance.claimed_dph:,.2f}/h; ${instance.agreed_dph:.2f}/h was agreed. "
            if instance.overpriced:
                text += "That is borne out, so it counts against the limits, and the plan stops this instance alone."
            else:
                text += f"That is not booked, and counts only if {BORNE_OUT_AFTER} listings or the charges bear it out."
            yield Concern(f"price:{instance.id}", Severity.CRITICAL if instance.overpriced else Severity.WARNING, text)


def _images(state: FleetState) -> Iterator[Concern]:
    policy = state.policy
    if state.canary_failure and rollout.on_trial(state):
        text = (
            f"The rollout of {policy.build} has stopped, because its canary failed ({state.canary_failure}) "
            f"The fleet stays on {state.proven}. Go back to that, or set image to a mended one."
        )
        yield Concern("canary", Severity.WARNING, text)
    if state.image_lacks:
        text = (
            f"The image {policy.image} lacks {' and '.join(state.image_lacks)}, so its rentals are given up. It needs "
            f"cuzk, cuzk-bench and Python 3.10 or later{'' if policy.layout == DEDICATED else ', and curio'}. "
            "Set image to one that has them."
        )
        yield Concern("image_lacks", Severity.CRITICAL, text)


def _versions(state: FleetState) -> Iterator[Concern]:
    policy = state.policy
    refused = next((instance for instance in state.instances if instance.refusal), None)
    if refused and not policy.allow_newer_curio:
        text = f"The image {refused.refusal}. Upgrade the cluster first, change image, or set allow_newer_curio."
        yield Concern("curio_version", Severity.CRITICAL, text)
    used = {f"The image of {i.name}": i.curio_version for i in state.instances if not i.node}
    used |= {f"The host {host.name}": host.curio_version for host in state.hosts.values() if host.alive}
    if older := next((who for who in used if versions.is_older(used[who], state.cluster.version)), None):
        text = (
            f"{older} has Curio {versions.newest([used[older]])}, older than the cluster's {state.cluster.version}. "
            "An older Curio may rewrite the base layer, which all your nodes load, and drop the settings that it does "
            "not know. Only the same version is safe: upgrade it."
        )
        yield Concern("curio_older", Severity.WARNING, text)


def _losses(state: FleetState) -> Iterator[Concern]:
    sales = state.sales
    if sales.price and sales.under_cost:
        recovery = "They return with the price."
        if not sales.price.public:
            recovery = (
                f"Only scouts can see it recover: {counted(sales.scouts, 'scout')} so far, for about "
                f"${sales.scouts_usd:.2f} before their earnings. With PROOFHERD_MARKET_URL set, none is needed."
            )
        text = (
            f"{sales.verdict}. Its work is not demand, so workers are parked, unless own sectors want them. {recovery}"
        )
        yield Concern("under_cost", Severity.WARNING, text)


def _filter(state: FleetState) -> Iterator[Concern]:
    query = parse_filter(state.policy.offer_filter)
    if query.conflict:
        text = f"offer_filter contradicts itself. {query.conflict}. Until you set it again, it is read as: {query}"
        yield Concern("offer_filter", Severity.WARNING, text)


def _failed_with_none_coming(state: FleetState, plan: Plan) -> bool:
    faults = plan.health.faults
    return any(fault.sure for fault in faults.values()) and not first_proof.on_its_way(state, faults)


def _warming_up(state: FleetState) -> bool:
    """Whether our workers joined too recently to have finished a proof. The first proof must load the parameters."""
    joined = [instance.life.since for instance in state.instances if instance.is_live(state.now)]
    return bool(joined) and state.now - min(joined) < STALLED_AFTER


def _money(state: FleetState, plan: Plan) -> Iterator[Concern]:
    policy, paying = state.policy, Commitment.of(state)
    if breach := paying.breach(state):
        remedy = "Instances are stopped, the worst value first."
        if state.overfull_since:
            remedy += f" If that lasts {span(SECOND_THOUGHTS)}, some are destroyed, since stopping is not enough."
        if policy.mode != "auto" or policy.paused or state.halt:
            remedy = "Nothing is stopped without you, as things are set."
        yield Concern("over_limit", Severity.CRITICAL, f"Over a limit: {breach}. {remedy}")
    elif BUDGET_HOURS * paying.hourly > policy.daily_budget + ROUNDING:
        text = (
            f"At ${paying.dph:.2f}/h, and ${paying.traffic:.2f}/h of traffic, the fleet will pass daily_budget "
            f"(${policy.daily_budget:.2f}), and may then all be stopped. Raise that limit, or release an instance."
        )
        yield Concern("unsustainable", Severity.WARNING, text)
    if policy.paused and not state.halt and (paying.dph or state.demand.waiting):
        wasted = sum(step.instance.billing for step in plan.steps if step.instance)
        text = (
            f"Paused. The fleet bills ${paying.dph:.2f}/h, ${wasted:.2f}/h of it for instances that would be mended "
            f"or released, and {state.demand.waiting} proofs wait."
        )
        yield Concern("paused", Severity.WARNING if wasted else Severity.INFO, text)
    running = sum(instance.phase in RUNNING for instance in state.instances)
    used = max(state.demand.rate_1h + state.demand.waiting, state.demand.done_1h)
    oversized = policy.sizing == "target" and running > 1 and used < (1 - UNUSED_SHARE) * plan.live_rate
    if state.demand.state == DemandState.ACTIVE and oversized:
        text = (
            f"The fleet can do {plan.live_rate:.0f} proofs/h, but only {state.demand.rate_1h:.0f} arrive. "
            "Lower target_rate, or set sizing=follow."
        )
        yield Concern("unused", Severity.WARNING, text)
