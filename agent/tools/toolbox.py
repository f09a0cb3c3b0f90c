"""What the model can do. Every change to the fleet goes through the gate."""

from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings
from pydantic import Field

from agent import situation, summary
from agent.knowledge import holds, orders, proposals, store
from agent.llm import tokens
from agent.llm.loop import Message, Repeatable, Tool
from agent.models import Message as Row
from agent.text import clean, one_line
from agent.tools.arguments import RESULT_LINE, Arguments, Id, Reason, result_tokens
from agent.tools.diagnosis import Diagnoser
from agent.tools.holding import Keep, hold
from agent.tools.memory_tools import MemoryTools, proposed
from agent.tools.questions import Questions
from agent.tools.reporting import Reporting
from agent.tools.shop import OFFERS_SHOWN, Search, Shop
from agent.turn import GROW, Turn
from fleet.gate import Asker, Request
from fleet.gate.acting import REASON_LIMIT
from fleet.models import Action, Outcome
from fleet.operator import notes
from fleet.operator.input_checks import Refused
from fleet.readouts import layout, performance, sales
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.ranking import appraise
from fleet.rules.steps import ADDS, Step

UNSEEN = (
    "The plan would also rent these offers, which you have not seen. If the operator's directives and notes allow "
    "them all, call follow_plan again. If not, choose with launch_instance."
)


class Perf(Arguments):
    machine_id: Id = Field(0, description="Leave it out for the whole fleet.")


class Launch(Arguments):
    offer_id: Id = Field(description="From the plan or from search_offers. Not a machine id.")
    reason: Reason


class OnInstance(Arguments):
    instance_id: Id = Field(description="Not a machine id.")


class Change(OnInstance):
    reason: Reason


class Follow(Arguments):
    reason: str = Field("", description="Why you agree, in one sentence.")


class Toolbox:
    """The tools for one cycle."""

    def __init__(self, turn: Turn) -> None:
        self.turn, self.shown = turn, turn.needs
        self.shop = Shop(turn)
        self.offers_read: set[int] = set()  # those listed before its latest reply
        self.said = ""
        self.asked: list[int] = []  # the operator's messages that it is answering
        self.diagnoser = Diagnoser(turn)

    def tools(self) -> list[Tool]:
        stop, start, destroy = (partial(self.change, kind) for kind in (Kind.STOP, Kind.START, Kind.DESTROY))
        restart = partial(self.change, Kind.RESTART)
        changing: list[tuple[str, str, type[Arguments], Any]] = [
            ("follow_plan", "Carry out the summary's whole plan. The usual choice.", Follow, self.follow_plan),
            ("launch_instance", "Rent one offer. It bills at once, and boots for up to 2 hours.", Launch, self.launch),
            ("stop_instance", "Stop an instance. Its disk is kept, and still bills.", Change, stop),
            ("start_instance", "Start a stopped instance. It works within minutes.", Change, start),
            ("restart_instance", "Restart Curio on a faulty instance; the next time, reboot it.", Change, restart),
            ("destroy_instance", "Release an instance for good. Not one that the plan only stops.", Change, destroy),
            ("hold", "Keep the rules from a step of the plan, on the operator's word.", Keep, partial(hold, self.turn)),
        ]
        return [
            *(Tool(*tool, changes=True) for tool in changing),
            Tool("get_perf", "One machine's record. With no id, the summary that you have.", Perf, self.get_perf),
            Tool("search_offers", "Offers within the operator's filter, best value first.", Search, self.shop.search),
            Tool("diagnose_instance", "Find out whether an instance is at fault, and why.", OnInstance, self.diagnose),
            *Reporting(self.turn).tools(),
            *Questions(self.turn).tools(),
            *MemoryTools(self.turn).tools(),
        ]

    def hear(self, reply: Message) -> None:
        self.said = reply.text.strip() or self.said
        self.offers_read |= self.shop.listed

    def get_perf(self, arguments: Perf) -> str:
        self.turn.look()
        if not arguments.machine_id:
            self.shown = self.turn.needs
            text = self.turn.summarise().text
            self.shop.listed |= summary.shown_offers(self.turn.plan, tokens.cut(text, result_tokens()))
            return text
        state = self.turn.state
        margins = sales.margins("machine", [arguments.machine_id], state.now)
        lines = [summary.machine_line(m, margins) for m in performance.machines(state, arguments.machine_id)]
        there = (i for i in state.instances if i.config.machine_id == arguments.machine_id)
        lines += [f"{i.name.capitalize()}: {held.text}" for i in there if (held := layout.held(i, state))]
        lines += situation.failures(state, arguments.machine_id)
        return "\n".join(map(one_line, lines)) or f"We have no record of machine {arguments.machine_id}."

    def diagnose(self, arguments: OnInstance) -> str:
        return self.diagnoser.run(arguments.instance_id)

    def follow_plan(self, arguments: Follow) -> str:
        self.turn.look()  # What the model has already done by hand must not be done twice.
        asker = self._asker(arguments.reason)
        held = holds.steps(self.turn.state.now) & self.turn.needs
        free = self.shown - held
        told = [_told(action) for action in self.turn.carry_out(free, asker, withhold=self._needs_a_look)]
        unseen = [step.offer for step in self.turn.steps if step.offer and self._needs_a_look(step)]
        if unseen and GROW in free:
            told.append(Repeatable(UNSEEN))
            told += self.shop.show(
                [appraise(offer, self.turn.state) for offer in unseen[:OFFERS_SHOWN]], "\n".join(told)
            )
        if held:
            told.append(Repeatable(one_line(f"Left undone, since you hold it: {', '.join(sorted(held))}.")))
        text = "\n".join(told) or "The plan has no step left for you to take."
        return Repeatable(text) if any(isinstance(line, Repeatable) for line in told) else text

    def _needs_a_look(self, step: Step) -> bool:
        """Only the model can tell whether the operator's words forbid an offer, and only if it has seen the offer."""
        if not step.offer or step.offer.id in self.offers_read:
            return False
        now, machine_id = self.turn.state.now, step.offer.machine_id
        noted = any(note.by_operator for note in notes.on([machine_id], now)[machine_id])
        return noted or bool(store.directives(now))

    def launch(self, arguments: Launch) -> str:
        offer = self.shop.offer(arguments.offer_id)
        self.turn.look()
        cause = next((step.cause for step in self.turn.steps if step.kind in ADDS), Cause.ASKED)
        request = Request(Kind.LAUNCH, clean(arguments.reason, REASON_LIMIT), offer=offer, cause=cause)
        return _told(self.turn.act(request, self._asker()))

    def change(self, kind: Kind, arguments: Change) -> str:
        self.turn.look()
        cause = next((step.cause for step in self.turn.steps if step.kind in ADDS and kind in ADDS), Cause.ASKED)
        request = Request(kind, clean(arguments.reason, REASON_LIMIT), arguments.instance_id, cause=cause)
        action = self.turn.act(request, self._asker())
        return (action.outcome in (Outcome.REFUSED, Outcome.OBSERVED) and self._as_order(action)) or _told(action)

    def _as_order(self, refused: Action) -> str:
        """What the model may not do, the operator may, if they have just ordered it."""
        for message in Row.objects.filter(pk__in=self.asked):
            if refused.vast_id and orders.names(message.text, refused.vast_id):
                with suppress(Refused):
                    asked = f"message {message.pk}", orders.SETTING, refused.kind, self.turn.state.now
                    card = proposals.propose(*asked, instance_id=refused.vast_id)
                    return f"You may not do that yourself, so it has become a card. {proposed(card)}"
        return ""

    def _asker(self, reason: str = "") -> Asker:
        reasoning = f"{self.said}\n{clean(reason, REASON_LIMIT)}".strip()
        return Asker(Actor.MODEL, settings.MODEL, reasoning=reasoning)


def _told(action: Action) -> str:
    rule = f" by rule {action.rule}" if action.rule else ""
    offer = f" (offer {action.offer_id})" if action.offer_id and action.vast_id else ""
    text = one_line(f"{action}{offer}: {action.ending}{rule}. {action.result or action.verdict}", RESULT_LINE)
    return Repeatable(text) if action.outcome == Outcome.REFUSED else text
