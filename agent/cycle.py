"""One turn of the agent: snapshot, plan, summary, the model or the rules, and the gate."""

import logging
from dataclasses import dataclass, field, replace
from datetime import timedelta

from django.conf import settings

from agent import detours, prompt
from agent.attention import MODEL_SOURCE, PATIENCE, Attention
from agent.conversation import cycle_account, inbox
from agent.conversation.transcript import History
from agent.knowledge import proposals, store
from agent.llm.loop import Loop, Message, ModelError
from agent.models import Cycle
from agent.summary import AGENT_SOURCE, shown_offers
from agent.text import one_line
from agent.tools.toolbox import Toolbox
from agent.turn import RULES, Turn
from fleet import monitor
from fleet.clients import Outside
from fleet.leases import LeaseLost, lease
from fleet.machines import scarcity
from fleet.models import Action, Alert, Status
from fleet.operator import alerts, channels, overrides
from fleet.rules.concerns import Concern, Severity
from fleet.rules.limits import Commitment, backoff_until
from fleet.rules.policy import parse_filter
from fleet.rules.words import counted, span
from fleet.stages import CYCLE, resolve_passed, stage
from fleet.sync import observe

logger = logging.getLogger(__name__)

# Code cannot tell when the cause of the model's alert has gone, so the alert lapses unless the model raises it again.
AGENT_ALERT_LASTS = timedelta(hours=24)
MOST_ROUNDS = 3  # A message sent during a cycle starts another at once.


@dataclass
class Report:
    actions: list[Action] = field(default_factory=list)
    ran: bool = False  # False if another cycle was under way
    failed_to_start: bool = True  # True if not even the lease could be stored
    cycles: list[Cycle] = field(default_factory=list)  # the cycles that called the model

    @property
    def cycle(self) -> Cycle | None:
        return self.cycles[-1] if self.cycles else None

    @property
    def model_calls(self) -> int:
        return sum(cycle.model_calls for cycle in self.cycles)


def run(outside: Outside, *, monitor_first: bool = False) -> Report:
    """Run a cycle. A failure in it is logged or becomes an alert, and only an error in the settings is raised."""
    report, began = Report(), outside.clock.now()
    try:
        with stage("the agent's turn", CYCLE):
            _rounds(outside, report, monitor_first)
            if report.ran:
                resolve_passed(CYCLE, began)
                channels.ping()
    except LeaseLost as error:
        logger.warning("%s", error)
    if monitor_first and report.failed_to_start:
        report.actions += monitor.run(outside)
    return report


def _rounds(outside: Outside, report: Report, monitor_first: bool) -> None:
    for _ in range(MOST_ROUNDS):
        with lease("cycle") as held:
            report.failed_to_start = False
            if not held:
                return
            if monitor_first and not report.ran:
                report.actions += monitor.run(outside)
            report.ran = True
            with stage("the schedule", CYCLE):
                overrides.keep_up(outside.clock.now())
            observe.refresh(outside)
            _take(Turn(outside, held, report.actions), report)
            Status.set(cycled_at=outside.clock.now())
        # Look for messages after giving up the lease, since the cycle that a message set off may have found it taken.
        if (report.cycle and report.cycle.error) or not inbox.unread().exists():
            return


def _take(turn: Turn, report: Report) -> None:
    before = len(turn.actions), len(report.cycles)
    with stage("counting what the model's choices cost", CYCLE):
        detours.count(turn)
    with stage("the proposals", CYCLE):
        proposals.keep_current(turn.state.now)
    _keep_alerts(turn)
    turn.summarise()
    attention, first = Attention(turn), turn.state
    _decide(turn, attention, report)
    if eventful := (len(turn.actions), len(report.cycles)) != before:
        turn.look()
    with stage("pricing the model's latest choices", CYCLE):
        detours.note_launches(turn, first, turn.actions[before[0] :])
        detours.price_holds(turn)
    if eventful:
        _keep_alerts(turn)
        turn.summarise()
    attention.save()


def _decide(turn: Turn, attention: Attention, report: Report) -> None:
    paused = turn.state.policy.paused
    if not settings.MODEL:
        cycle_account.give(turn, attention.facts)
        inbox.answer_without_model(turn.state.now)
        turn.carry_out(() if paused else turn.needs - attention.held())
        return
    if (failed := attention.resting()) and not inbox.unread().exists():
        cycle_account.give(turn, attention.facts)
        _stand_in(turn, attention, failed)
        return
    asked = ["The operator is waiting for your answer."] if inbox.wants_answer() else []
    # While paused or halted, the model is called only to answer the operator. Other news can wait until that ends.
    if news := asked if paused or turn.state.halt else asked + attention.news():
        cycle = Cycle.objects.create(
            started_at=turn.state.now, model=settings.MODEL, news=prompt.listed(news), summary=turn.summary
        )
        report.cycles.append(cycle)
        _consult(turn, attention, cycle, [item for item in news if item not in attention.facts.values()])
        if cycle.error:
            _stand_in(turn, attention, cycle)
            return
        alerts.sync([], MODEL_SOURCE, turn.state.now)
    else:
        cycle_account.give(turn, attention.facts)
    if not turn.state.policy.paused:
        lifted, late = attention.lifted(), f"The model left this undone for {span(PATIENCE)}, so the rules take it. "
        taken = turn.carry_out(lifted, preface="An operator lifted the hold on this. ")
        taken += turn.carry_out(attention.overdue() - lifted, preface=late)
        if taken and (last := Cycle.objects.first()):
            last.actions.add(*taken)


def _stand_in(turn: Turn, attention: Attention, cycle: Cycle) -> None:
    """Let the rules carry out the plan while the model is down.

    The rules cannot read the operator's directives, which may forbid a launch, so launches need approval while there
    are any. The steps that the model has put on hold stay on hold.
    """
    now, kept = turn.state.now, attention.held() & turn.needs
    directed = bool(store.directives(now))
    held = ", and launches wait for approval since the rules cannot read directives or notes" if directed else ""
    held += f". They leave {counted(len(kept), 'step')} that it holds on your word" if kept else ""
    text = f"The model cannot be used, so the rules carry out the plan{held}: {cycle.error}"
    logger.warning("%s", text)
    alerts.sync([Concern("model_down", Severity.WARNING, text)], MODEL_SOURCE, now)
    if not turn.state.policy.paused:
        turn.summarise()
        cycle.actions.add(*turn.carry_out(turn.needs - kept, replace(RULES, needs_approval=directed)))


def _consult(turn: Turn, attention: Attention, cycle: Cycle, remarks: list[str]) -> None:
    """Give the model its turn, and record it however it ends."""
    before, toolbox, client = len(turn.actions), Toolbox(turn), turn.client
    start, last = inbox.next_place(), Cycle.objects.exclude(pk=cycle.pk).first()
    # While the model keeps failing, the same remarks must not fill the conversation.
    repeated = last and last.error and last.news == cycle.news
    cycle_account.give(turn, attention.facts, cycle, () if repeated else remarks)
    asked = inbox.take_in(cycle)
    toolbox.asked = asked
    history = History(turn, cycle, start, tools := toolbox.tools())
    toolbox.shop.listed |= shown_offers(turn.plan, history.summary.text)

    def keep(message: Message) -> None:
        cycle.actions.add(*turn.actions[before:])
        history.add(message)

    loop = Loop(history.ask, tools, history.messages, toolbox.hear, on_message=keep, fatal=(LeaseLost,))
    try:
        loop.run()
        if asked and not history.concluded:
            loop.add(Message("user", prompt.ANSWER_NOW))
            loop.run(most=1)
    except ModelError as error:
        cycle.error = str(error)
    except BaseException as error:
        cycle.error = one_line(str(error) or type(error).__name__)
        raise
    finally:
        cycle.model_calls, cycle.tool_calls, cycle.answer = client.calls, loop.tool_calls, toolbox.said
        cycle.input_tokens, cycle.output_tokens, cycle.cost = client.input_tokens, client.output_tokens, client.cost
        cycle.save()
        cycle.actions.add(*turn.actions[before:])
    turn.look()  # Time has passed, and the model may have acted.
    inbox.settle(asked, history.answer, cycle, turn.state.now)
    spoken_to = asked or attention.directives_changed()
    if not cycle.error:
        attention.answered(turn.actions[before:])
    if spoken_to and not cycle.error and turn.state.policy.mode == "auto" and not turn.state.policy.paused:
        inbox.warn_of(attention.deadlines(), cycle, turn.state.now)


def _keep_alerts(turn: Turn) -> None:
    state, obstacle = turn.state, turn.plan.obstacle.rstrip(".")
    # The monitor has alerts of its own for these.
    covered = state.listing_error or backoff_until(state) or Commitment.of(state).breach(state)
    sentences = [f"The fleet cannot grow as the plan wants: {obstacle}."]
    if obstacle and turn.plan.needs_offers and not turn.search_error:
        sentences.append(scarcity.explain(turn.outside, parse_filter(state.policy.offer_filter), len(turn.offers())))
    concern = Concern("obstacle", Severity.WARNING, " ".join(filter(None, sentences)))
    alerts.sync([concern] if obstacle and not covered else [], "cycle", state.now)
    if not settings.MODEL:
        alerts.sync([], MODEL_SOURCE, state.now)
    lapsed = Alert.objects.open().filter(source=AGENT_SOURCE, seen_at__lt=state.now - AGENT_ALERT_LASTS)
    lapsed.update(resolved_at=state.now)
