"""The first page. It reads only our own tables, so an open tab costs Vast.ai and Curio nothing."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import ImproperlyConfigured
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect

from fleet import clock, ledger, reports, snapshot
from fleet.auth import role_of
from fleet.models import Action, Alert, Role, Spend, Status
from fleet.rules.concerns import Severity
from fleet.rules.limits import Commitment
from fleet.rules.planner import plan

LATEST_ACTIONS = 8
MOST_ALERTS = 5
CHART_HOURS = 48
CYCLE_STALE = timedelta(minutes=20)
REFRESH_SECONDS, FASTEST_REFRESH_SECONDS = 15, 2


@never_cache
@require_safe
def dashboard(request: HttpRequest) -> HttpResponse:
    refreshing = bool(getattr(request, "htmx", False))
    if not request.user.is_authenticated:
        login = redirect_to_login(request.path)
        # Or a refresh would put the login page inside the dashboard.
        return HttpResponseClientRedirect(login.url) if refreshing else login
    try:
        context = _figures(clock.now())
    except ImproperlyConfigured as error:
        context = {"problem": str(error)}
    context["refresh_seconds"] = max(FASTEST_REFRESH_SECONDS, round(REFRESH_SECONDS / settings.TICK_SPEED))
    context["may_change"] = request.user.is_staff and role_of(request.user) == Role.OPERATOR
    return render(request, "fleet/overview.html" if refreshing else "fleet/dashboard.html", context)


def _figures(now: datetime) -> dict[str, Any]:
    state, status = snapshot.load(now), Status.get()
    planned = plan(state)
    gravity = list(Severity)
    alerts = sorted(Alert.objects.open(), key=lambda alert: -gravity.index(Severity(alert.severity)))
    capacity = planned.live_rate + planned.coming_rate
    return {
        "now": now,
        "state": state,
        "policy": state.policy,
        "demand": state.demand,
        "plan": planned,
        "capacity": capacity,
        "capacity_scale": max(capacity, planned.want.rate),
        "paying": Commitment.of(state.instances),
        "status": status,
        "monitor_stale": status.monitored_at and now - status.monitored_at > snapshot.STALE,
        "cycle_stale": status.cycled_at and now - status.cycled_at > CYCLE_STALE,
        "alerts": alerts[:MOST_ALERTS],
        "more_alerts": len(alerts[MOST_ALERTS:]),
        "instances": reports.instances(state),
        "actions": Action.objects.order_by("-updated_at", "-id")[:LATEST_ACTIONS],
        "delivered": _delivered(now),
    }


def _delivered(now: datetime) -> dict[str, Any]:
    """Our instances' proofs in each recent hour, and what they cost in all."""
    hours = [ledger.hour_of(now) - back * ledger.HOUR for back in reversed(range(CHART_HOURS))]
    rows = Spend.objects.filter(hour__gte=hours[0]).values_list("hour").annotate(Sum("proofs"), paid=Sum(ledger.TOTAL))
    made = {hour: proofs for hour, proofs, _ in rows}
    total = sum(made.values())
    return {
        "hours": [(hour, made.get(hour, 0)) for hour in hours],
        "peak": max(made.values(), default=0),
        "proofs": total,
        "cost_per_proof": sum(paid for _, _, paid in rows) / total if total else None,
    }
