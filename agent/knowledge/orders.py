"""A proposal that is an order on one instance, such as to stop it. Confirmed, it is the operator's own."""

import re

from agent.models import Proposal
from fleet import snapshot
from fleet.clients import connect
from fleet.gate import orders, previews
from fleet.operator.input_checks import Invalid, Refused
from fleet.rules import gate
from fleet.rules.gate import LAST_BINDING_RULE, Actor, Ruling
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.state import FleetState
from fleet.rules.steps import REMOVES, Step

SETTING = "instance"


def names(text: str, vast_id: int) -> bool:
    return bool(re.search(rf"(?<!\d){vast_id}(?!\d)", text))


def facts(proposal: Proposal, state: FleetState) -> dict[str, object]:
    """What its card says. Raises Invalid if no click could carry it out."""
    instance = next((each for each in state.instances if each.id and each.id == proposal.instance_id), None)
    if not instance or proposal.value not in orders.ORDERS:
        raise Invalid(
            f"An order needs the instance_id of one of ours, and one of these values: {', '.join(orders.ORDERS)}."
        )
    kind = Kind(proposal.value)
    verdict = gate.check(Step(kind, Cause.ASKED, "", instance), Actor.OPERATOR, state)
    rule = (verdict.rule or 0) if verdict.ruling == Ruling.REFUSE else None
    if rule is not None and (rule <= LAST_BINDING_RULE or instance.protected):
        raise Invalid(f"The gate would refuse it. {verdict.text}")
    told = [orders.ORDERS[kind][1], *([f"It goes against rule {rule}: {verdict.text}"] if rule else [])]
    if not names(proposal.source.text, proposal.instance_id or 0):
        told.insert(0, "Your words do not name this instance, so check that it is the one you mean.")
    if kind in REMOVES and instance.life.running:
        told += previews.without(state, kind, [instance])
    return {"overrides": rule, "effect": " ".join(told)}


def carry_out(proposal: Proposal, author: str) -> str:
    """It overrides only the rule that its card named. Raises Refused."""
    outside = connect()
    shown, now = proposal.facts.get("overrides"), facts(proposal, snapshot.load(outside.clock.now()))
    if now["overrides"] not in (None, shown):
        Proposal.objects.filter(pk=proposal.pk).update(facts=now)
        raise Refused(f"Things have changed, so nothing was done. Confirm again if you still mean it. {now['effect']}")
    word = orders.Word(author, f"An operator confirmed {proposal}, for their {proposal.about}.", bool(now["overrides"]))
    answer = orders.change(outside, Kind(proposal.value), proposal.instance_id or 0, word)
    if answer.outcome in orders.NOT_TAKEN:
        raise Refused(answer.text)
    return answer.text
