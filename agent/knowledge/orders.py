"""A proposal that is an order on one instance, such as to stop it. Confirmed, it is the operator's own."""

import re
from typing import Any

from agent.models import Proposal
from fleet import snapshot
from fleet.clients import connect
from fleet.gate import orders, previews
from fleet.operator.input_checks import Invalid, Refused
from fleet.rules import gate
from fleet.rules.gate import Actor, Ruling
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.state import FleetState
from fleet.rules.steps import REMOVES, Step

SETTING = "instance"
DEADLINE_RULE = 9  # One click on a card is too little to interrupt a WindowPoSt.
VERBS = {
    Kind.STOP: r"stop|park|pause|drain|halt|shut|kill|release|remove|(turn|switch|take)\b.{0,40}\b(off|down|out)\b",
    Kind.START: r"(re)?start|resume|unpark|wake|(turn|switch|bring)\b.{0,40}\b(on|up|back)\b",
    Kind.RESTART: r"restart|reboot|reset|bounce",
    Kind.DESTROY: r"destroy|kill|delete|terminate|remove|release|replace|drop|rid of",
}


def names(text: str, vast_id: int) -> bool:
    return bool(re.search(rf"(?<!\d){vast_id}(?!\d)", text))


def asks_for(text: str, kind: Kind) -> bool:
    """So that a model which a log has misled cannot hang an order on words that gave none."""
    return bool(re.search(rf"\b({VERBS[kind]})\b", text, re.IGNORECASE))


def facts(proposal: Proposal, state: FleetState) -> dict[str, Any]:
    """What its card says. Raises Invalid if no click could carry it out."""
    if not proposal.instance_id or proposal.value not in VERBS:
        raise Invalid(f"An order needs an instance_id, and one of these values: {', '.join(VERBS)}.")
    kind, vast_id, words = Kind(proposal.value), proposal.instance_id, proposal.source.text
    if not asks_for(words, kind):
        raise Invalid(f"The operator's {proposal.about} gives no such order. They can say: {kind} instance {vast_id}.")
    if not (instance := next((each for each in state.instances if each.id == vast_id), None)):
        raise Invalid(f"Instance {vast_id} is not one of ours, or has ended.")
    step = Step(kind, Cause.ASKED, "", instance)
    verdict, against = gate.check(step, Actor.OPERATOR, state, override=True), gate.overridable(step, state)
    if refusal := verdict.text if verdict.ruling == Ruling.REFUSE else against.get(DEADLINE_RULE):
        raise Invalid(f"The gate would refuse it. {refusal}")
    told = [orders.ORDERS[kind][1], *(f"Confirming overrides rule {rule}: {text}" for rule, text in against.items())]
    if not names(words, vast_id):
        told.insert(0, "Your words do not name this instance, so check that it is the one you mean.")
    if kind in REMOVES and instance.life.running:
        told += previews.without(state, kind, [instance])
    return {"overrides": list(against), "effect": " ".join(told)}


def carry_out(proposal: Proposal, author: str) -> str:
    """It overrides only the rules that its card named. Raises Refused."""
    outside = connect()
    shown, now = proposal.facts.get("overrides", ()), facts(proposal, snapshot.load(outside.clock.now()))
    if not set(now["overrides"]) <= set(shown):
        Proposal.objects.filter(pk=proposal.pk).update(facts=now)
        raise Refused(f"Things have changed, so nothing was done. Confirm again if you still mean it. {now['effect']}")
    word = orders.Word(author, f"An operator confirmed {proposal}, for their {proposal.about}.", bool(now["overrides"]))
    answer = orders.change(outside, Kind(proposal.value), proposal.instance_id or 0, word)
    if answer.outcome in orders.NOT_TAKEN:
        raise Refused(answer.text)
    return answer.text
