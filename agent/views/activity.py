"""Agent Activity: what it did, what it was told, and what it knows."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db.models import Case, Q, When
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from agent.knowledge import effects, enforcement, entries, holds, proposals
from agent.models import Cycle, Knowledge, Message, Voice
from agent.views import actions_tab, answering, notes_tab
from fleet import clock
from fleet.models import Action, Alert, Outcome, Summary
from fleet.views.replies import page_of, reading

MOST_PROPOSALS = 5
SPOKEN = Q(voice__in=(Voice.OPERATOR, Voice.MODEL, Voice.NOTICE)) & ~Q(text="")

Context = dict[str, Any]


def _alerts(request: HttpRequest, now: datetime) -> Context:
    rank = Case(When(pk__in=Alert.objects.needing_attention(now), then=0), When(resolved_at=None, then=1), default=2)
    return {"page": page_of(request, Alert.objects.order_by(rank, "-id"))}


def _conversation(request: HttpRequest, now: datetime) -> Context:
    everything = bool(request.GET.get("all"))
    page = page_of(request, Message.objects.all() if everything else Message.objects.filter(SPOKEN))
    return {"page": page, "everything": everything, "obstacles": answering.obstacles(now)}


def _knowledge(request: HttpRequest, now: datetime) -> Context:
    page = page_of(request, Knowledge.objects.current(now).order_by("-by_operator", "-id"))
    enforcing = enforcement.enforcing(now)
    return {"page": page, "entries": [(entry, enforcing.get(entry.pk)) for entry in page], **_pending(now)}


def _summary(request: HttpRequest, now: datetime) -> Context:
    return {"summary": Summary.objects.first()}


TABS: dict[str, Callable[[HttpRequest, datetime], Context]] = {
    "actions": actions_tab.context,
    "alerts": _alerts,
    "conversation": _conversation,
    "notes": notes_tab.context,
    "knowledge": _knowledge,
    "summary": _summary,
}


@reading
def activity(request: HttpRequest, tab: str = "actions") -> HttpResponse:
    if tab not in TABS:
        raise Http404
    now, fragment = clock.now(), f"agent/{tab}.html"
    context = {"now": now, "tab": tab, "tabs": TABS, "fragment": fragment, **TABS[tab](request, now)}
    return render(request, fragment if "HX-Request" in request.headers else "agent/activity.html", context)


@reading
def action(request: HttpRequest, action_id: int) -> HttpResponse:
    row = get_object_or_404(Action.objects.select_related("summary"), pk=action_id)
    context = {
        "action": row,
        "waits": row.outcome == Outcome.AWAITING_APPROVAL and row.expires_at and row.expires_at > clock.now(),
        "related": [*row.follows.all()[:10], *row.followed_by.all()[:10]],
        "page": page_of(request, Message.objects.filter(cycle=row.cycles.first() or 0).order_by("id")),
    }
    refreshing = "HX-Request" in request.headers
    return render(request, "agent/action_story.html" if refreshing else "agent/action.html", context)


@reading
def latest(request: HttpRequest) -> HttpResponse:
    """The agent's part of the dashboard."""
    now = clock.now()
    groups = holds.by_entry(holds.in_force(now))
    words = entries.standing([each[0].entry for each in groups], now)
    held = [(each[0], holds.describe(each), holds.cost(each), words.get(each[0].entry)) for each in groups]
    return render(request, "agent/latest.html", {"cycle": Cycle.objects.first(), "holds": held, **_pending(now)})


def _pending(now: datetime) -> Context:
    waiting = proposals.pending(now)
    standing = effects.Standing(first := waiting[:MOST_PROPOSALS], now)
    cards = [(proposal, effects.preview(proposal, standing)) for proposal in first]
    return {"proposals": cards, "more_proposals": waiting.count() - len(cards)}
