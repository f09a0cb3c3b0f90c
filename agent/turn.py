"""One cycle's view of the fleet, and its means of acting on it. The rules and the model's tools share both."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace

import vast
from agent import summary
from agent.llm import model_client
from fleet import gate, snapshot
from fleet.clients import Outside
from fleet.gate import Asker, Request
from fleet.leases import Held
from fleet.machines import offers
from fleet.models import Action, Outcome, Summary
from fleet.rules.gate import Actor
from fleet.rules.lifecycle import Kind
from fleet.rules.plan.planner import plan
from fleet.rules.steps import ADDS, Step

logger = logging.getLogger(__name__)

GROW = "grow"
RULES = Asker(Actor.RULES)
REPLANS = 2
# The gate's rules on money, an unreadable listing and backoff. After such a refusal, the next launch would fail too.
BARRING_RULES = (1, 3, 7)


def need_of(step: Step) -> str:
    """The need that a step serves. A need keeps its name from cycle to cycle, while offers come and go."""
    return GROW if step.kind in ADDS or not step.instance else f"remove instance {step.instance.id}"


class Turn:
    def __init__(self, outside: Outside, held: Held, actions: list[Action]) -> None:
        self.outside, self.held, self.actions = outside, held, actions
        self.summary: Summary | None = None
        # The cycle is charged with all that this client uses.
        self.client = model_client.Client(held.renew, outside.clock.sleep)
        self.search_error = ""
        self._offers: list[vast.Offer] | None = None
        self._browsed = False
        self.look()

    def look(self) -> None:
        """Load a fresh snapshot, and make a new plan from it."""
        self.state = snapshot.load(self.outside.clock.now())
        self.plan = plan(self.state)
        wanted = self.plan.needs_offers or self.plan.browsing or self._browsed
        # Keep browsing for the whole turn, so that a challenger that the model was shown stays in the plan.
        self._browsed = self._browsed or self.plan.browsing
        if wanted and not self.state.policy.paused:
            self.plan = plan(self.state, self.offers())
            if self.search_error and self.plan.needs_offers:
                self.plan.obstacle = f"the search for offers failed: {self.search_error}"

    def offers(self) -> list[vast.Offer]:
        """The offers that match offer_filter. They are searched for only once in a cycle."""
        if self._offers is None:
            try:
                self._offers = offers.for_planning(self.outside)
            except vast.VastError as error:
                logger.warning("%s", error)
                self._offers, self.search_error = [], str(error)
        return self._offers

    @property
    def steps(self) -> list[Step]:
        """The plan's steps, without the urgent ones that the monitor takes."""
        return [step for step in self.plan.steps if not step.urgent]

    @property
    def needs(self) -> set[str]:
        return {need_of(step) for step in self.steps}

    def summarise(self) -> Summary:
        self.held.renew()
        self.summary = summary.write(self.state, self.plan)
        return self.summary

    def act(self, request: Request, asker: Asker) -> Action:
        action = gate.act(self.outside, request, replace(asker, lease=self.held, summary=self.summary))
        self.actions.append(action)
        return action

    def carry_out(
        self,
        needs: Collection[str],
        asker: Asker = RULES,
        preface: str = "",
        withhold: Callable[[Step], bool] = lambda step: False,
    ) -> list[Action]:
        """Take the plan's steps for these needs. If an offer has gone, plan again to make up for it."""
        first = len(self.actions)
        for _ in range(1 + REPLANS):
            steps = [step for step in self.steps if need_of(step) in needs and not withhold(step)]
            if not self._take(steps, asker, preface):
                break
            self.look()
            needs = {GROW}
        return self.actions[first:]

    def _take(self, steps: list[Step], asker: Asker, preface: str) -> bool:
        """Take the steps, and return whether one failed in a way that makes other offers worth a try."""
        barred = gone = False
        for step in steps:
            if barred and step.kind in ADDS:
                continue
            action = self.act(replace(Request.of(step), reason=preface + step.reason), asker)
            if step.kind in ADDS and action.rule in BARRING_RULES:
                barred = True
            elif step.kind == Kind.START and action.outcome == Outcome.FAILED:
                gone = True
            elif step.kind == Kind.LAUNCH and action.outcome == Outcome.FAILED:
                # A machine that refuses a launch is marked as avoided. If this one was not marked, the trouble is with
                # our account.
                gone = True
                state = snapshot.load(self.outside.clock.now())
                barred = state.avoided.get(action.machine_id or 0, state.now) <= state.now
        return gone and not barred
