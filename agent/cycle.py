"""One turn of the agent: snapshot, plan, summary, the model or the rules, and the gate."""

import logging
from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings

from agent import llm, prompt
from agent.attention import MODEL_SOURCE, PATIENCE, Attention
from agent.loop import Loop, ModelError
from agent.models import Cycle
from agent.summary import AGENT_SOURCE
from agent.tools import Toolbox
from agent.turn import Turn
from fleet import alerts, monitor, observe
from fleet.leases import LeaseLost, lease
from fleet.models import Action, Alert, Status
from fleet.outside import Outside
from fleet.rules.concerns import Concern, Severity
from fleet.rules.limits import Commitment, backoff_until
from fleet.rules.words import span

logger = logging.getLogger(__name__)

# Code cannot tell when the cause of the model's alert has gone, so it lapses unless it is raised again.
AGENT_ALERT_LASTS = timedelta(hours=24)


@dataclass
class Report:
    actions: list[Action] = field(default_factory=list)
    ran: bool = False  # False if another cycle was under way
    cycle: Cycle | None = None  # if the model was called

    @property
    def model_calls(self) -> int:
        return self.cycle.model_calls if self.cycle else 0


def run(outside: Outside, *, monitor_first: bool = False) -> Report:
    report = Report()
    with lease("cycle") as held:
        if not held:
            return report
        report.ran = True
        try:
            if monitor_first:
                report.actions += monitor.run(outside)
            observe.refresh(outside)
            _take(Turn(outside, held, report.actions), report)
            Status.set(cycled_at=outside.clock.now())
        except LeaseLost as error:
            logger.warning("%s", error)
    return report


def _take(turn: Turn, report: Report) -> None:
    before = len(turn.actions)
    _keep_alerts(turn)
    turn.summarise()
    attention = Attention(turn)
    if not turn.state.policy.paused:
        _decide(turn, attention, report)
    if report.cycle or len(turn.actions) > before:
        turn.look()
        _keep_alerts(turn)
        turn.summarise()
    attention.save()


def _decide(turn: Turn, attention: Attention, report: Report) -> None:
    if not settings.MODEL:
        turn.carry_out(turn.needs)
        return
    if news := attention.news():
        before = len(turn.actions)
        report.cycle = cycle = Cycle.objects.create(
            started_at=turn.state.now, model=settings.MODEL, news=prompt.listed(news), summary=turn.summary
        )
        _consult(turn, cycle)
        turn.look()  # Time has passed, and the model may have acted.
        if cycle.error:
            text = f"The model cannot be used, so the rules carry out the plan: {cycle.error}"
            logger.warning("%s", text)
            alerts.sync([Concern("model_down", Severity.WARNING, text)], MODEL_SOURCE, turn.state.now)
            turn.summarise()
            cycle.actions.add(*turn.carry_out(turn.needs))
            return
        alerts.sync([], MODEL_SOURCE, turn.state.now)
        attention.answered(turn.actions[before:])
    if overdue := attention.overdue():
        turn.carry_out(overdue, preface=f"The model left this undone for {span(PATIENCE)}, so the rules take it. ")


def _consult(turn: Turn, cycle: Cycle) -> None:
    """Give the model its turn, and record it however it ends."""
    before, toolbox = len(turn.actions), Toolbox(turn)
    client = llm.Client(turn.held.renew, turn.outside.clock.sleep)
    messages = prompt.opening(cycle.news, cycle.summary.text if cycle.summary else "")
    loop = Loop(client, toolbox.tools(), messages, on_reply=toolbox.hear, fatal=(LeaseLost,))
    try:
        loop.run()
    except ModelError as error:
        cycle.error = str(error)
    except LeaseLost as error:
        cycle.error = str(error)
        raise
    finally:
        cycle.model_calls, cycle.tool_calls, cycle.answer = client.calls, loop.tool_calls, toolbox.said
        cycle.input_tokens, cycle.output_tokens, cycle.cost = client.input_tokens, client.output_tokens, client.cost
        cycle.save()
        cycle.actions.add(*turn.actions[before:])


def _keep_alerts(turn: Turn) -> None:
    state, obstacle = turn.state, turn.plan.obstacle.rstrip(".")
    # The monitor has alerts of its own for these.
    covered = state.listing_error or backoff_until(state) or Commitment.of(state.instances).breach(state)
    concern = Concern("obstacle", Severity.WARNING, f"The fleet cannot grow as the plan wants: {obstacle}.")
    alerts.sync([concern] if obstacle and not covered else [], "cycle", state.now)
    if not settings.MODEL:
        alerts.sync([], MODEL_SOURCE, state.now)
    lapsed = Alert.objects.open().filter(source=AGENT_SOURCE, seen_at__lt=state.now - AGENT_ALERT_LASTS)
    lapsed.update(resolved_at=state.now)
