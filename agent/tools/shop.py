"""The offers that the model is shown, within one cycle's share of the search quota."""

from pydantic import Field

import vast
from agent.knowledge import remarks
from agent.llm import tokens
from agent.llm.loop import ToolError
from agent.text import one_line
from agent.tools.arguments import RESULT_LINE, Arguments, result_tokens
from agent.turn import Turn
from fleet.machines import chosen_offers, offers
from fleet.models import Offer
from fleet.operator import notes
from fleet.operator.input_checks import Refused
from fleet.rules.policy import parse_filter
from fleet.rules.ranking import Candidate, config_of, rank
from fleet.rules.words import counted

MOST_SEARCHES, SEARCH_ROWS, MOST_UNKNOWN_OFFERS = 2, 32, 3
OFFERS_SHOWN = 12


class Search(Arguments):
    query: str = Field("", description="Optional Vast.ai query, like: gpu_name=RTX_4090 dph<1.5")


class Shop:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.listed: set[int] = set()  # the offers that it has been sent
        self.searches = self.unknown_offers = 0

    def search(self, arguments: Search) -> str:
        found = self._search(arguments.query) if arguments.query else self.turn.offers()
        if not arguments.query and self.turn.search_error:
            raise ToolError(one_line(self.turn.search_error))
        self.turn.look()
        state = self.turn.state
        rented = {instance.config.machine_id for instance in state.instances}
        ranked = [candidate for candidate in rank(found, state) if candidate.config.machine_id not in rented]
        lines = self.show(ranked[:OFFERS_SHOWN])
        return "\n".join([f"{counted(len(ranked), 'offer')} found, and {len(lines)} shown.", *lines])

    def show(self, candidates: list[Candidate], beside: str = "") -> list[str]:
        """As many as fit whole in one result, `beside` its other text."""
        state, room = self.turn.state, result_tokens() - tokens.count(beside) - tokens.SHORTEST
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
            self.listed.add(c.offer.id)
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

    def offer(self, offer_id: int) -> vast.Offer:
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
