"""The first page. It reads only our own tables, so an open tab costs Vast.ai and Curio nothing."""

from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

import vast
from fleet import clock, snapshot
from fleet.gate import halts
from fleet.models import Action, Alert, Instance, Status
from fleet.money import account_credit
from fleet.operator.alerts import GRAVITY
from fleet.readouts import costs, layout, sales
from fleet.rules import first_proof
from fleet.rules.concerns import Severity
from fleet.rules.demand import DemandState
from fleet.rules.lifecycle import Phase
from fleet.rules.limits import Commitment
from fleet.rules.plan.planner import plan
from fleet.rules.state import FleetState
from fleet.rules.words import counted, span
from fleet.sync import trends
from fleet.templatetags.figures import dollars
from fleet.views import instance_rows
from fleet.views.charts import Series, line_chart
from fleet.views.replies import page_of, reading

LATEST_ACTIONS = 5
MOST_ALERTS, MOST_APPROVALS, MOST_OTHERS = 4, 10, 20
CYCLE_STALE = timedelta(minutes=20)
# How far back each chart goes, and what one point stands for.
RANGES = {
    "day": (timedelta(days=1), timedelta(minutes=10)),
    "week": (timedelta(days=7), timedelta(hours=1)),
    "month": (timedelta(days=30), timedelta(hours=4)),
}


@reading
def dashboard(request: HttpRequest) -> HttpResponse:
    now = clock.now()
    context = _waiting(now)
    try:
        context |= _figures(request, now)
    except ImproperlyConfigured as error:
        context["problem"] = str(error)
    refreshing = "HX-Request" in request.headers
    return render(request, "fleet/overview.html" if refreshing else "fleet/dashboard.html", context)


@reading
def attention(request: HttpRequest) -> HttpResponse:
    return render(request, "fleet/attention.html", _waiting(clock.now()))


@reading
def charts(request: HttpRequest) -> HttpResponse:
    chosen = request.GET.get("range", "")
    chosen = chosen if chosen in RANGES else "day"
    now, (length, step) = clock.now(), RANGES[chosen]
    seen = trends.averages(now - length, now, step)
    demand = [Series("Arriving", seen["arriving"], "busy"), Series("Done", seen["done"])]
    capacity = [
        Series("Live", seen["live"]),
        Series("Booting", seen["booting"], "busy"),
        Series("Wanted", seen["wanted"], "muted", dashed=True),
    ]
    drawn = [
        line_chart("Demand, proofs/h", demand, now - length, now),
        line_chart("Capacity, proofs/h", capacity, now - length, now),
        line_chart("Cost an hour", [Series("Rent and disk", seen["dph"])], now - length, now, dollars),
    ]
    return render(request, "fleet/trends.html", {"charts": drawn, "ranges": RANGES, "chosen": chosen})


def _waiting(now: datetime) -> dict[str, Any]:
    """What needs an operator."""
    unseen = Alert.objects.needing_attention(now).exclude(source=halts.ALERT)  # The banner says the same.
    alerts = sorted(unseen, key=lambda alert: -GRAVITY.index(Severity(alert.severity)))
    held = Action.waiting(now).order_by("id")
    approvals, count = held.select_related("instance")[:MOST_APPROVALS], held.count()
    return {
        "now": now,
        "alerts": alerts[:MOST_ALERTS],
        "more_alerts": len(alerts[MOST_ALERTS:]),
        "approvals": [(each, vast.parse_offer(each.offer) if each.offer else each.instance) for each in approvals],
        "more_approvals": max(0, count - MOST_APPROVALS),
        "needs": [counted(many, noun) for many, noun in ((count, "approval"), (len(alerts), "alert")) if many],
    }


def _figures(request: HttpRequest, now: datetime) -> dict[str, Any]:
    state, status = snapshot.load(now), Status.get()
    planned = plan(state)
    capacity = planned.live_rate + planned.coming_rate
    stale = not status.monitored_at or now - status.monitored_at > snapshot.STALE
    page = page_of(request, instance_rows.by_urgency(state, planned.health.faults))
    first = first_proof.expected(state, planned.health.faults)
    others = Instance.objects.present().filter(ours=False)
    return {
        "state": state,
        "policy": state.policy,
        "demand": state.demand,
        "plan": planned,
        "verdict": ("warning", "Not known", "the monitor is not running") if stale else _verdict(state, first),
        "first_proof": first,
        "capacity": capacity,
        "capacity_scale": max(capacity, planned.want.rate),
        "paying": Commitment.of(state),
        "days_left": account_credit.days_left(now),
        "cost_per_proof": costs.all_in(now),
        "sales": sales.overview(now, timezone.get_current_timezone()),
        "status": status,
        "monitor_stale": stale,
        "cycle_stale": (since := status.cycled_at or status.watching_since) and now - since > CYCLE_STALE,
        "page": page,
        "instances": instance_rows.describe(page, state, planned.health.faults),
        "held": layout.all_held(state),
        "hosts": layout.hosts(state),
        "sectors_shut_out": layout.sectors_shut_out(state),
        "others": others[:MOST_OTHERS],
        "more_others": max(0, others.count() - MOST_OTHERS),
        "actions": list(Action.objects.order_by("-updated_at", "-id")[:LATEST_ACTIONS]),
    }


def _verdict(state: FleetState, first: first_proof.FirstProof | None) -> tuple[str, str, str]:
    """Is it working? A tone, a word, and why."""
    demand = state.demand
    held = layout.all_held(state)
    free = [instance for instance in state.instances if instance.key not in held]
    live = sum(instance.is_live(state.now) for instance in free)
    booting = sum(instance.phase in (Phase.UNCONFIRMED, Phase.BOOTING) for instance in free)
    fleet = f"{counted(live, 'worker')} of ours live" + f", {booting} booting" * bool(booting)
    fleet += f", {len(held)} held" * bool(held)
    if state.halt:
        return "warning", "Halted" if all(each.phase == Phase.STOPPED for each in state.instances) else "Halting", fleet
    if demand.state == DemandState.UNKNOWN:
        return "warning", "Not known", "Curio cannot be read"
    if held and not live:
        return "critical", "Held", f"through no fault of the machines; {fleet}"
    proving = demand.state == DemandState.ACTIVE and demand.done_1h and (live or state.other_rate)
    if first and not proving and demand.state != DemandState.IDLE:
        return _starting(first, state.now, f"{counted(demand.waiting, 'proof')} waiting; {fleet}")
    if demand.state == DemandState.STALLED:
        return "critical", "Stalled", f"{counted(demand.waiting, 'proof')} waiting; {fleet}"
    if state.outage_since:
        return "critical", "Outage", f"workers are failing together; {fleet}"
    if demand.state == DemandState.IDLE:
        return "", "Idle", f"no steady demand; {fleet}"
    if not (live or state.other_rate):
        return ("info", "Starting", fleet) if booting else ("warning", "No workers", "proofs are arriving")
    return "success", "Working", f"{counted(demand.done_1h, 'proof')} in the last hour; {fleet}"


def _starting(first: first_proof.FirstProof, now: datetime, fleet: str) -> tuple[str, str, str]:
    if first.overdue:
        return "warning", "Overdue", f"the first proof is late; {fleet}"
    due = f"at about {timezone.localtime(first.due):%H:%M %Z}, in {span(first.due - now)}"
    return "info", "Starting", f"the first proof is due {due if first.due > now else 'at any moment'}; {fleet}"
