"""Counts what the model's departures from the plan cost, and alerts when that is a large part of the bill."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import fmean

from django.conf import settings
from django.db.models import F, Sum

from agent.knowledge import holds
from agent.models import Detour, Memory
from agent.turn import GROW, Turn, need_of
from fleet.models import Action, Machine, Status
from fleet.money.ledger import HOUR, hour_of
from fleet.operator import alerts
from fleet.rules.concerns import Concern, Severity
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Cause, Kind, Phase
from fleet.rules.ranking import rank
from fleet.rules.state import FleetState, InstanceState
from fleet.rules.steps import ADDS, REMOVES
from fleet.snapshot import TAKEN

ALERT = "detours"  # the alert's key and source
UNDONE, UNASKED, DEARER = "leaving releases undone", "rentals beyond the plan", "dearer offers than the plan's"
HELD = "holds on your word"
# The alert needs both this share of what the rules alone would have spent, and this many dollars. The share is half of
# the quarter that we promise, since the count is an estimate.
MOST_SHARE, LEAST_DOLLARS = 0.125, 0.5
LONGEST_GAP, KEPT = timedelta(minutes=30), timedelta(days=31)


def count(turn: Turn) -> None:
    """Book the cost of the model's choices since the last cycle. Call as a cycle begins.

    Whatever the plan still wants at that point has been left undone since the last cycle.
    """
    state, last = turn.state, Status.get().cycled_at
    hours = max(timedelta(), min(state.now - (last or state.now), LONGEST_GAP)) / HOUR
    savings, waiting = _savings(turn), bool(state.demand.waiting or state.demand.market_unseen)
    holds.charge(savings, GROW if waiting and GROW in turn.needs else "", last or state.now, state.now)
    if settings.MODEL and state.policy.mode == "auto" and not (state.policy.paused or state.halt):
        memory = Memory.get()
        kept = [i for i in state.instances if i.life.running and f"remove instance {i.id}" not in savings]
        held = holds.steps(state.now)
        fresh = [dph for need, dph in savings.items() if need not in held and need not in memory.needs]
        _book(HELD, hours * sum(savings.get(need, 0) for need in held), state.now)
        _book(UNDONE, hours * sum(savings.get(need, 0) for need in memory.needs.keys() - held), state.now)
        _book(UNASKED, hours * _extras(state, kept, fresh), state.now)
        _book(DEARER, hours * sum(memory.premiums.get(str(instance.key), 0) for instance in kept), state.now)
    alerts.sync(_concerns(state), ALERT, state.now)


def price_holds(turn: Turn) -> None:
    """Call as a cycle ends, so that a new hold shows its cost per hour at once, and a renewal keeps its alert."""
    holds.charge(_savings(turn), "", turn.state.now, turn.state.now)
    holds.keep_alert(turn.state.now)


def note_launches(turn: Turn, before: FleetState, actions: Sequence[Action]) -> None:
    """Record how much more each new rental costs than the offer that the rules alone would have taken."""
    made = {action.instance_id: action for action in actions if action.kind == Kind.LAUNCH and action.outcome in TAKEN}
    if not (settings.MODEL and made):
        return
    state, rented = turn.state, {instance.config.machine_id for instance in before.instances}
    agents = set(Machine.objects.filter(id__in=before.stances, stance_by_operator=False).values_list("id", flat=True))
    unswayed = replace(before, stances={key: stance for key, stance in before.stances.items() if key not in agents})
    ranked = [each for each in rank(turn.offers(), unswayed) if each.config.machine_id not in rented]
    best = fmean([each.cost for each in ranked[: len(made)]] or [0])
    costs = {each.config: each.cost for each in ranked[len(made) :]}
    known = Memory.get().premiums
    premiums = {str(i.key): dph for i in state.instances if (dph := known.get(str(i.key)))}
    for instance in state.instances:
        if action := made.get(instance.key):
            _book(UNASKED, instance.download * (action.cause == Cause.ASKED), state.now)
            if instance.config in costs and best:
                premiums[str(instance.key)] = max(0, 1 - best / costs[instance.config]) * instance.dph
    Memory.objects.update(premiums=premiums)


def _savings(turn: Turn) -> dict[str, float]:
    """For each need, the dollars an hour that taking its step would save."""
    return {
        need_of(step): step.instance.billing - step.instance.disk_dph * (step.kind == Kind.STOP)
        for step in turn.steps
        if step.instance and step.kind in REMOVES
    }


def _extras(state: FleetState, kept: list[InstanceState], releases: list[float]) -> float:
    """Dollars an hour for the instances that the model added beyond the plan.

    Once an extra instance works, the plan releases it or another. So for each extra that has finished booting, one
    leaving instance counts as the model's. `releases` holds the hourly savings of the plan's new releases.
    """
    adds = Action.objects.filter(kind__in=ADDS, outcome__in=TAKEN, created_at__gt=state.now - 24 * HOUR).order_by("id")
    latest = {key: tuple(rest) for key, *rest in adds.values_list("instance", "actor", "cause", "decided_by")}
    extras = {key for key, asked in latest.items() if asked == (Actor.MODEL, Cause.ASKED, "")}
    booting = [instance.dph for instance in kept if instance.key in extras and instance.phase != Phase.WORKING]
    leaving = [*releases, *(instance.billing for instance in state.instances if not instance.life.running)]
    return sum(booting) + sum(sorted(leaving, reverse=True)[: len(extras) - len(booting)])


def _book(cause: str, dollars: float, now: datetime) -> None:
    if dollars > 0:
        row, new = Detour.objects.get_or_create(hour=hour_of(now), cause=cause)
        Detour.objects.filter(pk=row.pk).update(dollars=F("dollars") + dollars)
        if new:
            Detour.objects.filter(hour__lt=now - KEPT).delete()


def _concerns(state: FleetState) -> Iterator[Concern]:
    day = Detour.objects.filter(hour__gte=hour_of(state.now - 24 * HOUR)).values_list("cause")
    causes = dict(day.annotate(total=Sum("dollars")).order_by("-total"))
    extra = sum(causes.values())
    if extra >= max(LEAST_DOLLARS, MOST_SHARE * (state.spent_24h - extra)):
        why = ", ".join(f"${dollars:.2f} by {cause}" for cause, dollars in causes.items())
        text = (
            f"Of the ${state.spent_24h:.2f} spent in 24 hours, the model has cost about ${extra:.2f} more than the "
            f"rules alone would have: {why}. Its reasons are in the log of actions. "
            "Set mode=approve to check each step, or unset PROOFHERD_MODEL."
        )
        yield Concern(ALERT, Severity.WARNING, text)
