"""An operator's change to the policy, and what it would do."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from math import floor
from typing import Any, NamedTuple

from django.core.exceptions import ImproperlyConfigured

from fleet import clock, snapshot
from fleet.gate.previews import Alternative, Effect, adding, named, once_stopped, planned, subject, taken
from fleet.models import PolicyVersion, change_policy
from fleet.operator import overrides, schedule
from fleet.operator.input_checks import Invalid
from fleet.rules import timetable
from fleet.rules.lifecycle import Kind
from fleet.rules.limits import BUDGET_HOURS, Commitment
from fleet.rules.plan.planner import Plan, plan
from fleet.rules.policy import Policy, PolicyError, parse_filter
from fleet.rules.state import SECOND_THOUGHTS, FleetState, InstanceState
from fleet.rules.steps import REMOVES
from fleet.rules.timetable import Timetable
from fleet.rules.words import counted, span, when
from fleet.signals import holds_asked
from fleet.stages import stage


class Losses(NamedTuple):
    stopped: list[InstanceState]
    destroyed: list[InstanceState]
    doomed: list[InstanceState]  # destroyed later, unless the policy is put back

    def __bool__(self) -> bool:
        return bool(self.stopped or self.destroyed or self.doomed)


@dataclass(frozen=True, slots=True)
class Preview:
    policy: Policy
    warnings: list[str]
    before: Plan | None  # None while the stored policy is invalid
    after: Plan
    effect: Effect
    removes: bool  # the change itself stops or destroys something
    outlook: str  # all that the plan would then do


def stored() -> dict[str, Any]:
    """Unjudged, so that an invalid policy can be mended."""
    return PolicyVersion.objects.values_list("values", flat=True).first() or {}


def known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in Policy.model_fields}


def preview(changes: Mapping[str, Any], *, plain: bool = True) -> Preview:
    """From our tables alone: demand as it was last judged, and the offers of recent searches. Raises PolicyError.

    Unless the change is `plain`, made by hand and now, the rest of the schedule is left out.
    """
    policy = Policy.of(known(values := stored()), changes)
    state, before = snapshot.load(clock.now(), policy), None
    with suppress(PolicyError):
        before = replace(state, policy=Policy.of(values), coming=())
        state = _replacing(before, policy)
    later: list[str] = []
    if before and plain and (table := overrides.timetable(before.policy)).changes:
        by_hand = timetable.advanced(table, state.now).set_by_hand(policy, changes)
        before.coming, state.coming = timetable.coming(table, state.now), timetable.coming(by_hand, state.now)
        later = list(_meets_the_schedule(table, by_hand, changes, state.now))
    was, will = planned(before) if before else None, planned(state)
    losses = _losses(state)
    removes = bool(losses) and (not before or _acts(before) != _acts(state) or _losses(before) != losses)
    instead = _shrinking(before, state, changes) if before and removes else None
    held = _held(state, will) if losses else []
    unheld = Losses(*([each for each in some if each not in held] for some in losses))
    waiting = [f"A hold keeps the plan from removing {named(held)} for now."] if held and removes else []
    effect = Effect([*_sentences(state, unheld), *waiting, *later], instead)
    return Preview(
        policy,
        list(parse_filter(policy.offer_filter).warnings),
        was,
        will,
        effect,
        removes,
        " ".join([*effect.sentences, adding(state, will), *_standing_still(state)]),
    )


def catch_up() -> None:
    """Applies what the schedule has due. A failure must not keep an operator from acting, so it is not raised."""
    with suppress(ImproperlyConfigured), stage("the schedule"):
        overrides.keep_up(clock.now())


def change(changes: Mapping[str, Any], author: str) -> Policy:
    catch_up()  # Otherwise what came due while nothing ran would later be laid over this change.
    try:
        return change_policy(changes, author)
    except PolicyError as error:
        raise Invalid(f"Nothing was changed. {error}") from None


def _meets_the_schedule(old: Timetable, new: Timetable, changed: Collection[str], now: datetime) -> Iterator[str]:
    for key, name in dict.fromkeys((layer.change, layer.setting) for layer in old.layers if layer.setting in changed):
        yield f"This takes the place of {name} in {old.changes[key]}, whose end will not undo it."
    was, will = (list(timetable.forecast(table, now, now + schedule.CHECKED_AHEAD)) for table in (old, new))
    told = set()
    for at, table in will:
        for change in (turn.change for turn in table.turns if turn.began and turn.change.key not in table.errors):
            if change.key not in told and change.values.keys() & set(changed):
                told.add(change.key)
                yield f"On {when(at, table.policy.zone)} comes {change}: {change.settings}. {change.problem}".strip()
    known_troubles = schedule.troubles(was)
    yield from (text for text in schedule.troubles(will) if text not in known_troubles)


def _replacing(state: FleetState, policy: Policy) -> FleetState:
    return replace(state, policy=policy, replaced_policies=(*state.replaced_policies, (state.now, state.policy)))


def _acts(state: FleetState) -> bool:
    return state.policy.mode == "auto" and not state.policy.paused


def _losses(state: FleetState) -> Losses:
    made = plan(state)
    stops = {step.instance.key: step.cause for step in made.steps if step.instance and step.kind == Kind.STOP}
    later = replace(once_stopped(state, stops), overfull_since=state.now - SECOND_THOUGHTS, replaced_policies=())
    destroyed, doomed = taken(made, Kind.DESTROY), {each.key for each in taken(plan(later), Kind.DESTROY)}
    return Losses(
        taken(made, Kind.STOP), destroyed, [i for i in state.instances if i.key in doomed and i not in destroyed]
    )


def _held(state: FleetState, made: Plan) -> list[InstanceState]:
    """The instances that stay because of the agent's holds. No hold delays an urgent step."""
    answers: list[Any] = holds_asked.send(None, now=state.now)
    ids = {number for _, answer in answers for number in answer}
    steps = (step for step in made.steps if step.kind in REMOVES and not step.urgent)
    return [step.instance for step in steps if step.instance and step.instance.id in ids]


def _sentences(state: FleetState, losses: Losses) -> Iterator[str]:
    paying = Commitment.of(state)
    if breach := paying.breach(state):
        yield f"Under this policy, {breach}."
    elif paying.count and (strain := paying.strain(state)):
        yield f"The fleet fits for now, but {strain}."
    if losses.stopped:
        left = sum(each.life.running and each not in losses.stopped + losses.destroyed for each in state.instances)
        yield f"{subject(state)} stop {named(losses.stopped)}, which leaves {left or 'none'} running."
    if losses.destroyed:
        yield f"{subject(state)} destroy {named(losses.destroyed)}."
    if losses.doomed:
        yield f"If the policy stays so for {span(SECOND_THOUGHTS)}, {named(losses.doomed)} would be destroyed."
    elif losses.stopped and not losses.destroyed:
        yield "Stopping keeps their disks, which still bill."


def _standing_still(state: FleetState) -> Iterator[str]:
    if state.policy.standstill and (paying := Commitment.of(state)).count:
        billing = f"${paying.dph:.2f}/h for {counted(paying.count, 'instance')}"
        yield f"Nothing is released during {state.policy.standstill} either, so we go on paying {billing}."


def _shrinking(before: FleetState, after: FleetState, changes: Mapping[str, Any]) -> Alternative | None:
    """Money already spent counts against a lower budget at once, but not against a lower max_dph."""
    budget, paying = after.policy.daily_budget, Commitment.of(after)
    if budget >= before.policy.daily_budget or not paying.hourly:
        return None
    rent = budget / BUDGET_HOURS * paying.dph / paying.hourly  # The rest is for traffic.
    max_dph = min(after.policy.max_dph, floor(100 * rent) / 100)
    kept = before.policy.daily_budget
    losses = _losses(_replacing(before, after.policy.changed({"daily_budget": kept, "max_dph": max_dph})))
    if losses.doomed or len(losses.stopped) >= len(_losses(after).stopped):
        return None
    return Alternative(
        {**{name: value for name, value in changes.items() if name != "daily_budget"}, "max_dph": max_dph},
        f"Instead, shrink to what ${budget:g} a day sustains: max_dph={max_dph:g} stops "
        f"{counted(len(losses.stopped), 'instance')}, and the rest keep working. daily_budget then stays at "
        f"${kept:g}: lower it in 24 hours, when the ${after.spent_24h:.2f} already spent has rolled off.",
    )
