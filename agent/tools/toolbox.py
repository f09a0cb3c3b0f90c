"""What the model can do. Every change to the fleet goes through the gate."""

import re
from contextlib import suppress
from datetime import timedelta
from functools import partial
from hashlib import sha256
from typing import Any, Literal

from django.conf import settings
from pydantic import Field

import vast
from agent import detours, summary
from agent.knowledge import holds, orders, proposals, remarks, store
from agent.llm import tokens
from agent.llm.loop import Message, Repeatable, Tool, ToolError
from agent.models import Message as Row
from agent.text import clean, one_line
from agent.tools import summary_section
from agent.tools.arguments import Arguments, Id, Reason
from agent.tools.diagnosis import Diagnoser
from agent.tools.memory_tools import MemoryTools, proposed
from agent.tools.questions import Questions
from agent.turn import GROW, Turn
from fleet.gate import Asker, Request
from fleet.gate.acting import REASON_LIMIT
from fleet.machines import chosen_offers, offers
from fleet.models import Action, Alert, Offer, Outcome
from fleet.operator import alerts, notes
from fleet.operator.input_checks import Refused
from fleet.readouts import layout, performance, sales
from fleet.rules.concerns import Concern, Severity
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.policy import parse_filter
from fleet.rules.ranking import Candidate, appraise, config_of, rank
from fleet.rules.steps import ADDS, Step
from fleet.rules.words import counted

# Each cycle's share of the search quota.
MOST_SEARCHES, SEARCH_ROWS, MOST_UNKNOWN_OFFERS = 2, 32, 3
OFFERS_SHOWN = 12
ALERTS_PER_HOUR, ALERT_LIMIT = 3, 500
RESULT_LINE = 500
UNSEEN = (
    "The plan would also rent these offers, which you have not seen. If the operator's directives and notes allow "
    "them all, call follow_plan again. If not, choose with launch_instance."
)


class Perf(Arguments):
    machine_id: Id = Field(0, description="Leave it out for the whole fleet.")


class Search(Arguments):
    query: str = Field("", description="Optional Vast.ai query, like: gpu_name=RTX_4090 dph<1.5")


class Launch(Arguments):
    offer_id: Id = Field(description="From the plan or from search_offers. Not a machine id.")
    reason: Reason


class OnInstance(Arguments):
    instance_id: Id = Field(description="From the summary's Instances.")


class Change(OnInstance):
    reason: Reason


class Follow(Arguments):
    reason: str = Field("", description="Why you agree, in one sentence.")


class Keep(Arguments):
    step: str = Field(description='"grow", or "remove instance 123", or "remove" for every such step of the plan.')
    entry: str = Field(description="The operator's words that forbid it, like directive 3, note 7 or message 12.")
    hours: float = Field(gt=0, le=holds.LONGEST / holds.HOUR)
    reason: str = ""


class Raise(Arguments):
    text: str = Field(min_length=1, max_length=ALERT_LIMIT, description="What is wrong, and what the operator can do.")
    severity: Literal["info", "warning", "critical"] = "warning"
    topic: str = Field("", description="A word or two. The same topic updates your earlier alert.")


class Rewrite(Arguments):
    text: str = Field(
        description=f"At most {summary_section.MOST_LINES} lines of {summary_section.LINE_LENGTH} characters."
    )


class Edit(Arguments):
    old: str = Field("", description="Text that occurs once in your section. Leave it out to add a line.")
    new: str


class Toolbox:
    """The tools for one cycle."""

    def __init__(self, turn: Turn) -> None:
        self.turn, self.shown = turn, turn.needs
        self.offers_listed: set[int] = set()
        self.offers_read: set[int] = set()  # those listed before its latest reply
        self.said = ""
        self.asked: list[int] = []  # the operator's messages that it is answering
        self.diagnoser = Diagnoser(turn)
        self.searches = self.unknown_offers = 0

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
            ("hold", "Keep the rules from a step of the plan, on the operator's word.", Keep, self.hold),
            ("raise_alert", "Tell the operator of a problem that no alert covers yet.", Raise, self.raise_alert),
            ("rewrite_section", "Replace your own section of the summary.", Rewrite, self.rewrite_section),
            ("edit_section", "Change or add to your own section of the summary.", Edit, self.edit_section),
        ]
        return [
            *(Tool(*tool, changes=True) for tool in changing),
            Tool("get_perf", "One machine's record. With no id, the summary that you have.", Perf, self.get_perf),
            Tool("search_offers", "Offers within the operator's filter, best value first.", Search, self.search_offers),
            Tool("diagnose_instance", "Find out whether an instance is at fault, and why.", OnInstance, self.diagnose),
            *Questions(self.turn).tools(),
            *MemoryTools(self.turn).tools(),
        ]

    def hear(self, reply: Message) -> None:
        self.said = reply.text.strip() or self.said
        self.offers_read |= self.offers_listed

    def get_perf(self, arguments: Perf) -> str:
        self.turn.look()
        if not arguments.machine_id:
            self.shown = self.turn.needs
            text = self.turn.summarise().text
            self.offers_listed |= summary.shown_offers(self.turn.plan, tokens.cut(text, _result_tokens()))
            return text
        state = self.turn.state
        margins = sales.margins("machine", [arguments.machine_id], state.now)
        lines = [summary.machine_line(m, margins) for m in performance.machines(state, arguments.machine_id)]
        there = (i for i in state.instances if i.config.machine_id == arguments.machine_id)
        lines += [f"{i.name.capitalize()}: {held.text}" for i in there if (held := layout.held(i, state))]
        return "\n".join(map(one_line, lines)) or f"We have no record of machine {arguments.machine_id}."

    def search_offers(self, arguments: Search) -> str:
        found = self._search(arguments.query) if arguments.query else self.turn.offers()
        if not arguments.query and self.turn.search_error:
            raise ToolError(one_line(self.turn.search_error))
        self.turn.look()
        state = self.turn.state
        rented = {instance.config.machine_id for instance in state.instances}
        ranked = [candidate for candidate in rank(found, state) if candidate.config.machine_id not in rented]
        lines = self._show(ranked[:OFFERS_SHOWN])
        return "\n".join([f"{counted(len(ranked), 'offer')} found, and {len(lines)} shown.", *lines])

    def _show(self, candidates: list[Candidate], beside: str = "") -> list[str]:
        """As many as fit whole in one result, `beside` its other text."""
        state, room = self.turn.state, _result_tokens() - tokens.count(beside) - tokens.SHORTEST
        noted, lines = notes.on((c.offer.machine_id for c in candidates), state.now), list[str]()
        for c in candidates:
            line = one_line(
                f"Offer {c.offer.id}{f' (not advised: {c.objection})' if c.objection else ''}: "
                f"{c.describe(state)}{c.hope}; stance {c.stance}; in {c.offer.location or 'an unknown place'}",
                RESULT_LINE,
            ) + remarks.beside(noted[c.offer.machine_id])
            if (room := room - tokens.count(line) - 1) < 0 and lines:
                break
            lines.append(line)
            self.offers_listed.add(c.offer.id)
        return lines

    def _search(self, text: str) -> list[vast.Offer]:
        if self.searches >= MOST_SEARCHES:
            raise ToolError(f"A cycle allows {MOST_SEARCHES} searches with a query. Choose from what you have seen.")
        try:
            query = parse_filter(self.turn.state.policy.offer_filter) & vast.Query.parse(text)
            self.searches += 1
            cheapest = offers.search(self.turn.outside, query, limit=SEARCH_ROWS)
        except (vast.QueryError, vast.VastError) as error:
            raise ToolError(one_line(str(error), RESULT_LINE)) from None
        # A capped reply can leave out the best value, which the plan's own searches look for.
        return list({config_of(o): o for o in (*filter(query.matches, self.turn.offers()), *cheapest)}.values())

    def diagnose(self, arguments: OnInstance) -> str:
        return self.diagnoser.run(arguments.instance_id)

    def follow_plan(self, arguments: Follow) -> str:
        self.turn.look()  # What the model has already done by hand must not be done twice.
        asker = self._asker(arguments.reason)
        free = self.shown - {hold.step for hold in holds.in_force(self.turn.state.now)}
        told = [_told(action) for action in self.turn.carry_out(free, asker, withhold=self._needs_a_look)]
        unseen = [step.offer for step in self.turn.steps if step.offer and self._needs_a_look(step)]
        if unseen and GROW in free:
            told.append(Repeatable(UNSEEN))
            told += self._show([appraise(offer, self.turn.state) for offer in unseen[:OFFERS_SHOWN]], "\n".join(told))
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
        offer = self._offer(arguments.offer_id)
        self.turn.look()
        cause = next((step.cause for step in self.turn.steps if step.kind in ADDS), Cause.ASKED)
        request = Request(Kind.LAUNCH, clean(arguments.reason, REASON_LIMIT), offer=offer, cause=cause)
        return _told(self.turn.act(request, self._asker()))

    def _offer(self, offer_id: int) -> vast.Offer:
        if not Offer.objects.filter(id=offer_id).exists():
            if self.unknown_offers >= MOST_UNKNOWN_OFFERS:
                raise ToolError(f"Offer {offer_id} is in no recent search. Take an id from search_offers.")
            self.unknown_offers += 1
        try:
            return chosen_offers.to_show(self.turn.outside, chosen_offers.Choice(offer_id))
        except Refused as gone:
            raise ToolError(f"{gone} Take an id from the plan or from search_offers.") from None
        except (vast.QueryError, vast.VastError) as error:
            raise ToolError(one_line(str(error), RESULT_LINE)) from None

    def change(self, kind: Kind, arguments: Change) -> str:
        self.turn.look()
        cause = next((step.cause for step in self.turn.steps if step.kind in ADDS and kind in ADDS), Cause.ASKED)
        request = Request(kind, clean(arguments.reason, REASON_LIMIT), arguments.instance_id, cause=cause)
        action = self.turn.act(request, self._asker())
        return (action.outcome == Outcome.REFUSED and self._as_order(action)) or _told(action)

    def _as_order(self, refused: Action) -> str:
        """What the model may not do, the operator may, if they have just spoken of that instance."""
        for message in Row.objects.filter(pk__in=self.asked):
            if refused.vast_id and orders.names(message.text, refused.vast_id):
                with suppress(Refused):
                    asked = f"message {message.pk}", orders.SETTING, refused.kind, self.turn.state.now
                    card = proposals.propose(*asked, instance_id=refused.vast_id)
                    return f"You may not do that yourself, so it has become a card. {proposed(card)}"
        return ""

    def hold(self, arguments: Keep) -> str:
        self.turn.look()
        needs = self.turn.needs
        if not (steps := _steps_named(arguments.step, needs)):
            raise ToolError(f"The plan has no such step to hold. It has: {', '.join(sorted(needs)) or 'none'}.")
        lasts, now = timedelta(hours=arguments.hours), self.turn.state.now
        try:
            held = [holds.place(step, arguments.entry, lasts, arguments.reason, now) for step in steps]
        except Refused as error:
            raise ToolError(one_line(str(error), RESULT_LINE)) from None
        detours.price_holds(self.turn)
        return one_line(holds.describe(held), RESULT_LINE)

    def raise_alert(self, arguments: Raise) -> str:
        now, text = self.turn.outside.clock.now(), one_line(arguments.text, ALERT_LIMIT)
        key = f"agent:{sha256(one_line(arguments.topic or text).casefold().encode()).hexdigest()[:12]}"
        own = Alert.objects.filter(source=summary.AGENT_SOURCE)
        if same := own.open().filter(text=text).first():
            key = same.key
        lately = own.filter(created_at__gt=now - timedelta(hours=1)).count()
        if lately >= ALERTS_PER_HOUR and not own.open().filter(key=key).exists():
            raise ToolError(f"You may raise {ALERTS_PER_HOUR} new alerts an hour. This one was not raised.")
        alert = alerts.raise_alert(Concern(key, Severity(arguments.severity), text), summary.AGENT_SOURCE, now)
        return "The alert is raised." if alert.count == 1 else "Your earlier alert is updated."

    def rewrite_section(self, arguments: Rewrite) -> str:
        summary_section.rewrite(arguments.text, self.turn.outside.clock.now())
        return "Your section is saved."

    def edit_section(self, arguments: Edit) -> str:
        summary_section.edit(arguments.old, arguments.new, self.turn.outside.clock.now())
        return "Your section is saved."

    def _asker(self, reason: str = "") -> Asker:
        reasoning = f"{self.said}\n{clean(reason, REASON_LIMIT)}".strip()
        return Asker(Actor.MODEL, settings.MODEL, reasoning=reasoning)


def _steps_named(text: str, needs: set[str]) -> list[str]:
    """Models say stop for remove, and launch for grow."""
    words, ids = set(re.findall(r"[a-z]+", text.lower())), re.findall(r"[0-9]+", text)
    if words & {"grow", "launch", "start", "rent"}:
        return [GROW] * (GROW in needs)
    removals = sorted(needs - {GROW})
    if ids:
        return [need for need in removals if need.rpartition(" ")[2] in ids]
    return removals if words & {"remove", "stop", "destroy", "release", "park"} else []


def _result_tokens() -> int:
    return tokens.Limits.of_model().scaled(tokens.RESULT)


def _told(action: Action) -> str:
    rule = f" by rule {action.rule}" if action.rule else ""
    offer = f" (offer {action.offer_id})" if action.offer_id and action.vast_id else ""
    text = one_line(f"{action}{offer}: {action.ending}{rule}. {action.result or action.verdict}", RESULT_LINE)
    return Repeatable(text) if action.outcome == Outcome.REFUSED else text
