"""The gate's judgment: may this step be taken, now, by whoever asks?"""

from dataclasses import dataclass, replace
from enum import StrEnum

from fleet.rules import hindrances, profit
from fleet.rules.diagnosis import proven_fault
from fleet.rules.lifecycle import FITS, REBOOTED, RUNNING, Cause, Kind, Phase
from fleet.rules.limits import ROUNDING, Commitment, backoff_until, departures_left, last_one_needed
from fleet.rules.plan import ahead
from fleet.rules.plan.planner import Plan, plan
from fleet.rules.plan.repair import probe_due, recovering, restart
from fleet.rules.plan.sizing import GROW_BELOW
from fleet.rules.ranking import appraise, forbidden, rejection
from fleet.rules.state import FleetState, InstanceState, Stance
from fleet.rules.steps import ADDS, OUTRANK, REMOVES, Step

# Once this many of the model's unplanned launches await approval, more are refused, so the operator is not flooded.
MOST_AWAITING = 8
LAST_BINDING_RULE = 5  # An operator may override the rules after this one.


class Actor(StrEnum):
    RULES = "rules"
    MONITOR = "monitor"
    MODEL = "model"
    OPERATOR = "operator"


class Ruling(StrEnum):
    ALLOW = "allow"
    REFUSE = "refuse"
    OBSERVE = "observe"
    ASK = "ask"


@dataclass(frozen=True, slots=True)
class Case:
    """One request before the gate. A step on an instance that is not ours has no `instance`."""

    step: Step
    actor: Actor
    state: FleetState
    plan: Plan

    @property
    def removed(self) -> InstanceState | None:
        return self.step.instance if self.step.kind in REMOVES else None


@dataclass(frozen=True, slots=True)
class Verdict:
    ruling: Ruling
    step: Step  # carries the plan's cause, if the plan has the same step
    text: str = ""
    rule: int | None = None


def check(
    step: Step, actor: Actor, state: FleetState, *, override: bool = False, approved: bool = False, ask: bool = False
) -> Verdict:
    """Judges one step by every rule and by the mode. `ask` holds a launch for approval even in auto mode."""
    fresh = plan(state)
    step = _with_cause(step, fresh, actor)
    case = Case(_with_diagnosis(step, state, fresh) if actor == Actor.MODEL else step, actor, state, fresh)
    if step.cause in OUTRANK and step.kind in REMOVES:
        return Verdict(Ruling.ALLOW, step, OUTRANK[step.cause])
    if state.halt and step.kind not in REMOVES:
        return Verdict(Ruling.REFUSE, step, f"The fleet is halted, by {state.halt.author}. An operator can resume it.")
    overridden = []
    for number, rule in RULES.items():
        if objection := rule(case):
            if number <= LAST_BINDING_RULE or not (override and actor == Actor.OPERATOR):
                return Verdict(Ruling.REFUSE, case.step, objection, number)
            overridden.append(str(number))
    if actor == Actor.OPERATOR or approved:
        text = f"The operator overrode rule {', '.join(overridden)}." if overridden else "Passed every rule."
        return Verdict(Ruling.ALLOW, case.step, text)
    return _by_mode(case, ask)


def overridable(step: Step, state: FleetState) -> dict[int, str]:
    """The objections that an operator's override of this step would set aside, by rule number."""
    fresh = plan(state)
    case = Case(_with_cause(step, fresh, Actor.OPERATOR), Actor.OPERATOR, state, fresh)
    return {number: text for number, rule in RULES.items() if number > LAST_BINDING_RULE and (text := rule(case))}


def _with_cause(step: Step, fresh: Plan, actor: Actor) -> Step:
    """Gives the step its cause. Some causes lift rules, so a removal's comes from a fresh plan, never the caller."""
    if step.kind in ADDS:
        scout = fresh.scouting and actor != Actor.OPERATOR
        return replace(step, cause=Cause.PROBE if fresh.health.outage else Cause.SCOUT if scout else step.cause)
    planned = fresh.step_for(step.instance) if step.instance else None
    gentler = (
        planned
        and planned.kind == Kind.DESTROY
        and step.kind == Kind.STOP
        and planned.cause not in (Cause.LIMIT, Cause.HALT)
    )
    # Where the plan only stops an instance, nobody but an operator may destroy it under the plan's cause.
    harder = (
        planned
        and planned.kind == Kind.STOP
        and step.kind == Kind.DESTROY
        and planned.cause not in (Cause.HOLD, *OUTRANK)
    )
    if planned and (planned.kind == step.kind or gentler or (harder and actor == Actor.OPERATOR)):
        return replace(planned, kind=step.kind, reason=step.reason)
    return replace(step, cause=Cause.ASKED, fault=None)


def _with_diagnosis(step: Step, state: FleetState, fresh: Plan) -> Step:
    """Adds the fault that a fresh diagnosis has proved. The cause stays `asked`, so the fault lifts only rule 8."""
    if step.kind in ADDS or step.cause != Cause.ASKED or not step.instance:
        return step
    fault = proven_fault(step.instance, state, fresh.health)
    return replace(step, fault=fault, reboot=restart(step.instance, fault, state).reboot) if fault else step


def _by_mode(case: Case, ask: bool) -> Verdict:
    policy, step = case.state.policy, case.step
    if policy.paused:
        return Verdict(Ruling.REFUSE, step, "Proofherd is paused. Set paused=false to let it act.")
    if policy.mode == "observe":
        return Verdict(Ruling.OBSERVE, step, "Passed every rule, but the mode is observe.")
    removed = case.removed
    working = removed and removed.phase in RUNNING and step.cause not in (Cause.FAULT, Cause.HOLD)
    if step.kind in ADDS and case.actor == Actor.MODEL and _one_past(case):
        if case.state.unplanned_awaiting >= MOST_AWAITING:
            text = (
                "The fleet is past what the plan wants, and enough waits for approval. An answer to those lifts this."
            )
            return Verdict(Ruling.REFUSE, step, text, 1)
        text = "The fleet is already one past what the plan wants, so this waits for an operator's approval."
        return Verdict(Ruling.ASK, step, text)
    if (step.kind in ADDS and (ask or policy.mode == "approve")) or (working and policy.mode == "approve"):
        return Verdict(Ruling.ASK, step, "Passed every rule, and waits for an operator's approval.")
    return Verdict(Ruling.ALLOW, step, "Passed every rule.")


def _one_past(case: Case) -> bool:
    """Whether the fleet would be large enough for the plan even without its smallest instance."""
    state, made = case.state, case.plan
    rates = [state.rate(instance.config) for instance in state.instances if instance.life.running]
    if made.needs_offers or made.contest or any(step.kind in ADDS for step in made.steps):
        return False
    if len(rates) <= ahead.minimum(state):
        return False
    capacity, wanted = made.live_rate + made.coming_rate, max(made.want.rate, made.want.restart_to)
    return capacity >= wanted and capacity - min(rates) + ROUNDING >= GROW_BELOW * wanted


def _only_ours(case: Case) -> str | None:
    if case.step.kind != Kind.LAUNCH and not case.step.instance:
        return "That is not one of our instances. An operator can adopt a rental that is on the account."
    return None


def _readable(case: Case) -> str | None:
    step = case.step
    removal = step.kind not in ADDS and (case.actor == Actor.OPERATOR or step.cause == Cause.LIMIT)
    if case.state.listing_error and (case.state.other_account or not removal):
        return f"Vast.ai's list of instances cannot be read ({case.state.listing_error}). A whole listing lifts this."
    return None


def _money(case: Case) -> str | None:
    step, paying = case.step, Commitment.of(case.state)
    if step.offer:
        paying = paying.launching(step.offer, case.state)
    elif step.kind == Kind.START and step.instance:
        paying = paying.starting(step.instance, case.state)
    else:
        return None
    if case.state.demand.clock_off:
        return "This machine's clock may be hours off, so the last day's spend is in doubt. Setting it lifts this."
    if step.instance and step.instance.overpriced and case.actor != Actor.OPERATOR:
        return "Vast.ai shows it at far above the agreed price. An operator can start it."
    if case.actor == Actor.MODEL and (loss := _at_a_loss(step, case.state)):
        return f"Market work does not justify it: {loss}."
    # A size that the budget cannot sustain ends with the whole fleet stopped, so only an operator may choose it.
    breach = paying.strain(case.state) if case.actor == Actor.MODEL else paying.breach(case.state)
    return breach and f"With it, {breach}. Raise that limit, or release an instance."


def _at_a_loss(step: Step, state: FleetState) -> str:
    running = [instance for instance in state.instances if instance.life.running]
    if len(running) < ahead.minimum(state) or state.other_rate + state.rate_of(running) < ahead.own_need(state):
        return ""
    if step.offer:
        return profit.against(appraise(step.offer, state).cost, state, scout=not running)
    return profit.against(profit.start_cost(step.instance, state), state, scout=not running) if step.instance else ""


def _intent(case: Case) -> str | None:
    step = case.step
    if step.kind == Kind.START and step.instance and (why := hindrances.against_start(step.instance, case.state)):
        return f"It stays stopped while {why}."
    if not (offer := step.offer):
        return None
    if why := hindrances.place(case.state)[1]:
        return f"Nothing is rented while {why}."
    if not case.state.policy.image:
        return "No worker image is set. Set the policy's image."
    if any(i.phase == Phase.UNCONFIRMED and i.config.machine_id == offer.machine_id for i in case.state.instances):
        return f"An earlier launch on machine {offer.machine_id} may have worked. The next listings will settle it."
    return None


def _confirmed(case: Case) -> str | None:
    instance = case.step.instance
    if instance and instance.phase not in FITS[case.step.kind]:
        return f"It is {instance.phase}, so there is nothing to {case.step.kind} until Vast.ai shows otherwise."
    return None


def _no_wipe_out(case: Case) -> str | None:
    state, step, removed = case.state, case.step, case.removed
    if step.cause in (Cause.LIMIT, Cause.HOLD) or (step.cause, step.kind) == (Cause.LOSS, Kind.STOP):
        return None
    held = case.plan.health.outage and not state.demand.idle_long
    if held and (not probe_due(state) if step.kind in ADDS else step.cause == Cause.ASKED):
        return (
            "Most of the fleet has failed together, which points to the tunnel, the database or the image. "
            "It is held until those workers recover or a probe proves."
        )
    if not removed or not state.may_be_live(removed):
        return None
    live = sum(map(state.may_be_live, state.instances))
    if last_one_needed(state, live) and removed.key not in case.plan.health.faults:
        return "It is the last live worker, and work waits. Another live worker lifts this."
    if departures_left(state, live) < 1:
        return "A fifth of the live workers have left in the last 15 minutes. Wait for those to pass."
    return None


def _no_launch_loop(case: Case) -> str | None:
    if case.step.kind == Kind.LAUNCH and (until := backoff_until(case.state)):
        until = until.astimezone(case.state.policy.zone)
        return f"{case.state.failed_launches} launches in a row have failed. The next may go at {until:%H:%M %Z}."
    return None


def _evidence(case: Case) -> str | None:
    step, instance = case.step, case.step.instance
    if step.kind in ADDS or step.cause != Cause.ASKED or case.actor == Actor.OPERATOR or not instance:
        return None
    if step.kind == Kind.DESTROY and (planned := case.plan.step_for(instance)) and planned.kind == Kind.STOP:
        return "The plan only stops it, which keeps its downloads and can be undone. Stop it instead."
    if step.kind == Kind.DESTROY and (instance.phase == Phase.STOPPED or instance.life.leaving == Kind.STOP):
        return "It is parked, or about to be. The plan destroys it once keeping its disk no longer pays."
    if not step.fault:
        return (
            f"The plan does not {step.kind} it, and no diagnosis from the last 15 minutes supports that. "
            "It takes a verdict of machine at fault that the facts still bear out."
        )
    if step.kind == Kind.STOP or not step.fault.curable:
        return None
    if recovering(instance, case.state):
        return "It has just been restarted. Give it time to recover, then diagnose it again."
    if step.kind == Kind.DESTROY and instance.life.remedies < REBOOTED:
        return "A restart of Curio, then a reboot, come before paying for a new boot. Restart it first."
    if step.kind == Kind.RESTART and instance.life.remedies >= REBOOTED:
        return "A reboot did not mend it, so another will not. It may be destroyed."
    return None


def _drain_first(case: Case) -> str | None:
    if case.step.kind not in ADDS and case.step.instance and case.step.instance.protected:
        return "It is running deadline-bound work, such as WindowPoSt. Wait for that to finish."
    return None


def _operator_rules(case: Case) -> str | None:
    step = case.step
    if case.removed and case.removed.pinned and step.cause != Cause.LIMIT:
        return "It is pinned. An operator can unpin it."
    if step.offer and (objection := forbidden(step.offer, case.state)):
        return f"Not to be rented: {objection}. An operator can change that."
    machine_id = step.offer.machine_id if step.offer else step.instance.config.machine_id if step.instance else 0
    if step.kind in ADDS and case.actor != Actor.OPERATOR and (objection := rejection(machine_id, case.state)):
        return f"Not to be rented: {objection}."
    if (
        step.kind == Kind.START
        and step.instance
        and step.instance.life.cause == Cause.ORDERED
        and case.actor != Actor.OPERATOR
    ):
        return "An operator parked it, and only an operator can start it."
    if step.kind == Kind.START and step.instance and case.state.stance(step.instance.config[0]) == Stance.BLOCKED:
        return "Its machine is blocked. An operator can change that."
    return None


# The rules are tried in this order, so that the most useful refusal comes first.
RULES = {
    5: _only_ours,
    3: _readable,
    4: _confirmed,
    1: _money,
    2: _intent,
    10: _operator_rules,
    6: _no_wipe_out,
    7: _no_launch_loop,
    9: _drain_first,
    8: _evidence,
}
