"""Decides when the model is worth a call, and when it has left a needed step undone for too long."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q

from agent.knowledge import holds, store
from agent.knowledge.remarks import quoted
from agent.llm.loop import WASTED
from agent.models import Cycle, Hold, Knowledge, Memory
from agent.summary import AGENT_SOURCE
from agent.turn import GROW, Turn
from fleet.models import Action, Alert, Instance, Note, Outcome, PolicyVersion
from fleet.operator import approval_alert, overrides
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Kind
from fleet.rules.steps import ADDS
from fleet.snapshot import TAKEN

CHECK_IN = timedelta(hours=2)
PATIENCE = timedelta(minutes=30)
EMPTY_TURNS, REST = 3, timedelta(hours=1)
ENDED_LATELY = timedelta(hours=3)
LATEST_NOTES = 50  # The model sees older notes beside their machines.
MODEL_SOURCE = "model"  # the source of the alert that says that the model is down


class Attention:
    """Tracks what the model has been told, and which needs it has left undone.

    It is made at the start of a cycle, so that what happens during the model's turn is still news in the next.
    """

    def __init__(self, turn: Turn) -> None:
        memory = Memory.get()
        self.turn, self.facts, self.shown = turn, _facts(turn), turn.needs
        self.seen = set(memory.seen) & set(self.facts)
        # When the model first left each need undone. None means that it agreed, and only the mode holds the step back.
        self.since: dict[str, str | None] = memory.needs

    def news(self) -> list[str]:
        """What the model has yet to be told. The list is empty in a quiet cycle."""
        state, last = self.turn.state, Cycle.objects.first()
        news = [text for key, text in self.facts.items() if key not in self.seen]
        if not last:
            return ["This is your first cycle.", *news]
        if last.error:
            return ["Your last turn was cut short.", *news]
        if state.instances and abs(state.now - last.started_at) >= CHECK_IN:
            return news or ["Nothing new. This is the regular check."]
        return news

    def resting(self) -> Cycle | None:
        """The last cycle, if the model should rest because its latest replies all cost money and were of no use."""
        last = list(Cycle.objects.all()[:EMPTY_TURNS])
        mute = sum(cycle.model == settings.MODEL and cycle.error in WASTED for cycle in last) == EMPTY_TURNS
        return last[0] if mute and abs(self.turn.state.now - last[0].started_at) < REST else None

    def directives_changed(self) -> bool:
        return any(key.startswith("directive") for key in self.facts.keys() - self.seen)

    def answered(self, actions: Iterable[Action]) -> None:
        """Record that the model has had its turn, in which it asked for these actions."""
        self.seen = set(self.facts)
        state = self.turn.state
        for need in self.shown:
            agreed = need in self.since and state.policy.mode == "observe"
            self.since[need] = self.since.get(need) or (None if agreed else state.now.isoformat())
        for action in actions:
            need = GROW if action.kind in ADDS else f"remove instance {action.vast_id}"
            if action.outcome in TAKEN:
                self.seen.discard(need)  # The model has made a start, so ask it again about whatever is left.
            elif action.outcome == Outcome.OBSERVED or (action.outcome == Outcome.AWAITING_APPROVAL and need != GROW):
                self.since[need] = None

    def held(self) -> set[str]:
        return holds.steps(self.turn.state.now)

    def deadlines(self) -> dict[str, datetime]:
        """For each need that the model has left undone, when the rules will carry it out themselves."""
        left = self.turn.needs - self.held()
        return {need: datetime.fromisoformat(since) + PATIENCE for need in left if (since := self.since.get(need))}

    def overdue(self) -> set[str]:
        # A deadline lies far ahead only if the clock has been set back, so such a deadline counts as passed.
        now = self.turn.state.now
        return {need for need, deadline in self.deadlines().items() if not now < deadline < now + 2 * PATIENCE}

    def lifted(self) -> set[str]:
        """The needs whose hold an operator has just lifted. The rules meet them without waiting 30 minutes."""
        return holds.just_lifted(self.turn.state.now) & (self.turn.needs - self.held())

    def save(self) -> None:
        """Store what was seen, and forget the needs that have passed. A failed search does not end the need to grow."""
        turn = self.turn
        lasting = set() if turn.state.policy.paused else turn.needs | ({GROW} if turn.plan.needs_offers else set())
        needs = {need: since for need, since in self.since.items() if need in lasting}
        Memory.objects.update(seen=sorted(self.seen - (self.shown - lasting)), needs=needs)


def _facts(turn: Turn) -> dict[str, str]:
    """The facts that the model should be told once, each under a key that stays the same while the fact holds."""
    state = turn.state
    facts = {f"demand {state.demand.state}": f"Demand is now {state.demand.state}."}
    facts |= {need: f"The plan would {need}." for need in sorted(turn.needs)}
    if version := PolicyVersion.objects.first():
        reverted = version.author.startswith(overrides.REVERT)
        how = "A temporary change ended, which leaves" if reverted else "The operator set"
        facts[f"policy {version.pk}"] = f"{how} {version.changes}."
    for entry in store.directives(state.now):
        facts[f"{entry} {entry.updated_at}"] = f"The operator wrote {entry}. It is in the summary."
    for note in Note.objects.in_force(state.now).filter(by_operator=True).order_by("-updated_at")[:LATEST_NOTES]:
        facts[f"{note} {note.updated_at}"] = f"The operator wrote {note}, on machine {note.machine_id}: {note.text}"
    over = Hold.objects.filter(step__in=turn.needs - holds.steps(state.now), until__gt=state.now - ENDED_LATELY)
    # Only the latest hold on each step is kept.
    for hold in {hold.step: hold for hold in over.order_by("id")}.values():
        how = f"was lifted by {hold.lifted_by}" if hold.lifted_by else "has ended"
        facts[f"{hold} ended"] = f"Your hold on “{hold.step}”, for {hold.entry}, {how}."
    for past in _withdrawn(state.now):
        facts[f"{past} ended"] = f"No longer in force, even if a message said it too: {past}, {quoted(past.text, 80)}."
    for alert in Alert.objects.open().exclude(source__in=(AGENT_SOURCE, MODEL_SOURCE, approval_alert.ALERT)):
        facts[f"alert {alert.pk}"] = f"New alert: {alert.text}"
    for instance in state.instances:
        if (fault := turn.plan.health.faults.get(instance.key)) and fault.sure:
            facts[f"fault {instance.key}"] = f"Failing: {instance.name} {fault.text}."
    ended = Instance.objects.ours().filter(ended_at__gt=state.now - ENDED_LATELY)
    released = Action.objects.filter(kind=Kind.DESTROY, outcome__in=TAKEN, actor__in=(Actor.RULES, Actor.MODEL))
    for row in ended.exclude(actions__in=released):
        facts[f"ended {row.pk}"] = f"Ended: {row} on machine {row.machine_id}. {row.end_reason}"
    return facts


def _withdrawn(now: datetime) -> list[Knowledge | Note]:
    lately = (now - ENDED_LATELY, now)
    directives = Knowledge.objects.filter(Q(retired_at__range=lately) | Q(retired_at=None, expires_at__range=lately))
    notes = Note.objects.filter(by_operator=True, archived_at__range=lately)[:LATEST_NOTES]
    return [*directives.filter(by_operator=True), *notes]
