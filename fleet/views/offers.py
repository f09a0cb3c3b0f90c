"""The market. It is searched only when the page is opened or asked to, since searches have a quota."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

import vast
from fleet import snapshot
from fleet.clients import Outside, connect
from fleet.gate import orders, previews
from fleet.gate.problems import PROBLEMS
from fleet.machines.chosen_offers import Choice, Dearer, to_show
from fleet.models import Outcome, current_policy
from fleet.operator.input_checks import Refused
from fleet.readouts import ranked_offers
from fleet.rules import passing_over
from fleet.rules.limits import Commitment, download_cost
from fleet.rules.ranking import appraise
from fleet.rules.state import Stance
from fleet.rules.words import counted
from fleet.views import asking
from fleet.views.access import asks_first
from fleet.views.replies import PER_PAGE, page_of, reading

MOST_DEPLOYED = 10
CHOICE = re.compile(r"([1-9][0-9]{0,17}):([1-9][0-9]{0,17})(?::([0-9]{1,4}))?:([0-9]{1,6}\.[0-9]{4})")
SORTS: dict[str, tuple[str, Callable[[ranked_offers.Listed], float]]] = {
    "cost": ("Cost per proof", lambda row: row.candidate.cost),
    "plan": ("The plan's choice", lambda row: 0),
    "price": ("Price per hour", lambda row: row.candidate.offer.dph),
    "rate": ("Proofs per hour", lambda row: -row.candidate.rate),
}


@reading
def offers(request: HttpRequest) -> HttpResponse:
    text = request.GET.get("q", "").strip() or current_policy().offer_filter
    sort = request.GET["sort"] if request.GET.get("sort") in SORTS else "cost"
    context: dict[str, Any] = {"q": text, "sort": sort, "sorts": SORTS}
    try:
        query, outside = ranked_offers.parse(text), connect()
        state = snapshot.load(outside.clock.now())
        found, warnings = ranked_offers.look(outside, query, state)
    except (vast.QueryError, *PROBLEMS) as error:
        return render(request, "market/offers.html", context | {"error": str(error)})
    shown = sorted((row for row in found if request.GET.get("blocked") or not row.blocked), key=SORTS[sort][1])
    against = passing_over.reasons((row.candidate for row in shown), state)
    shown.sort(key=lambda row: (bool(against[row.candidate.offer.id]), row.candidate.stance == Stance.AVOID))
    page = page_of(request, shown)
    context |= {
        "page": page,
        "rows": [(row, str(Choice.of(row.candidate.offer)), against[row.candidate.offer.id]) for row in page],
        "obstacle": passing_over.every_offer(state),
        "hidden": len(found) - len(shown),
        "warnings": warnings,
    }
    return render(request, "market/offers.html", context)


@asks_first
def deploy(request: HttpRequest) -> HttpResponse:
    """Shows the cost and asks; once confirmed, rents each offer and reports each verdict."""
    try:
        (choices, overlapping), outside = _one_a_machine(_choices(request, MOST_DEPLOYED)), connect()
        if (problem := asking.reason_error(request)) or "seen" not in request.POST:
            question = _quote(outside, choices) | _addresses(request) | {"error": problem}
            return render(request, "market/deploy.html", question | {"overlapping": overlapping})
        word = asking.word(request)
        with asking.one_at_a_time():
            rows = [_rent(outside, choice, word) for choice in choices]
    except PROBLEMS as error:
        messages.error(request, str(error))
        return redirect(_back(request))
    dearer = [row for row in rows if row.key and not row.answer.action]
    context = {"title": "Deploy", **_addresses(request), "back_to": "offers", "dearer": dearer}
    return render(request, "market/verdicts.html", asking.verdicts(rows + overlapping) | context)


@asks_first
def block(request: HttpRequest) -> HttpResponse:
    """Asks first, since a block stops what we rent there."""
    try:
        choices = _choices(request, PER_PAGE)
        machines = sorted({choice.machine_id for choice in choices})
        if (problem := asking.reason_error(request)) or "reason" not in request.POST:
            effect = previews.of_stance(Stance.BLOCKED, machines)
            context = {"choices": map(str, choices), "machines": machines, "effect": effect, **_addresses(request)}
            return render(request, "market/block.html", context | {"error": problem})
        reason, author = request.POST["reason"].strip() or "Blocked among the offers.", request.user.get_username()
        for machine_id in machines:
            orders.set_stance(machine_id, Stance.BLOCKED, reason, author)
        messages.success(request, f"Blocked {counted(len(machines), 'machine')}: {', '.join(map(str, machines))}.")
    except Refused as error:
        messages.error(request, str(error))
    return redirect(_back(request))


def _back(request: HttpRequest) -> str:
    """The search that the operator came from. The forms carry it in their own address."""
    return reverse("offers", query=_search(request))


def _search(request: HttpRequest) -> dict[str, Any]:
    return {name: value for name, value in request.GET.items() if name != "offer"}


def _addresses(request: HttpRequest) -> dict[str, str]:
    """Where Cancel leads, and where the same question can be opened again after a login."""
    again = urlencode(_search(request) | {"offer": _named(request)}, doseq=True)
    return {"back": _back(request), "return_to": f"{request.path}?{again}"}


def _named(request: HttpRequest) -> list[str]:
    """A row's own button, or else the ticked rows."""
    sent = request.POST if request.method == "POST" else request.GET
    return sent.getlist("only") or sent.getlist("offer")


def _choices(request: HttpRequest, most: int) -> list[Choice]:
    """Raises Refused."""
    values = _named(request)
    if not 0 < len(values) <= most:
        raise Refused(f"Tick from 1 to {most} offers.")
    choices = {}
    for value in values:
        if not (match := CHOICE.fullmatch(value)):
            raise Refused(f"{value[:40]!r} does not name an offer. Search again.")
        choices[match[1]] = Choice(int(match[1]), int(match[2]), int(match[3] or 0), float(match[4]))
    return list(choices.values())


def _one_a_machine(choices: list[Choice]) -> tuple[list[Choice], list[asking.Row]]:
    """Slices of one machine overlap, so renting one may take the others off the market."""
    kept: dict[int, Choice] = {}
    left_out = []
    for choice in choices:
        if (first := kept.setdefault(choice.machine_id, choice)) is not choice:
            text = f"It is on the same machine as offer {first.offer_id}, and may share its GPUs. Deploy it afterwards."
            left_out.append(_unrented(choice, text))
    return list(kept.values()), left_out


def _quote(outside: Outside, choices: list[Choice]) -> dict[str, Any]:
    found, gone = [], []
    for choice in choices:
        try:
            found.append(to_show(outside, choice))
        except Refused as error:
            gone.append(str(error))
    if not found:
        raise Refused(" ".join(gone))
    state = snapshot.load(outside.clock.now())
    before, (effect, after) = Commitment.of(state), previews.of_rentals(found, state)
    policy, candidates = state.policy, [appraise(offer, state) for offer in found]
    against = passing_over.reasons(candidates, state)
    return {
        "rows": [
            (each, download_cost(each.offer, state), str(Choice.of(each.offer)), against[each.offer.id])
            for each in candidates
        ],
        "gone": gone,
        "dph": after.dph - before.dph,
        "daily": 24 * (after.dph - before.dph),
        "after": after,
        "policy": policy,
        "room": {
            "count": max(0, policy.max_instances - after.count),
            "dph": max(0, policy.max_dph - after.dph),
            "budget": max(0, policy.daily_budget - state.spent_24h - after.downloads - after.hourly),
        },
        "effect": effect,
        "seen": asking.latest_action(),
    }


def _rent(outside: Outside, choice: Choice, word: orders.Word) -> asking.Row:
    try:
        answer = orders.deploy(outside, choice, word)
    except PROBLEMS as error:
        return _unrented(choice, str(error), Choice.of(error.offer) if isinstance(error, Dearer) else "")
    return asking.Row(answer.action.target if answer.action else "", answer, choice)


def _unrented(choice: Choice, text: str, again: object = "") -> asking.Row:
    return asking.Row(f"offer {choice.offer_id}", orders.Answer(text, Outcome.FAILED), again)
