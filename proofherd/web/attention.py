"""What needs an operator, for the admin's front page. Each line leads to a list of exactly the rows that it counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db.models import Count
from django.urls import reverse

from agent.knowledge import holds, proposals
from agent.models import Knowledge
from fleet import clock, snapshot
from fleet.models import Action, Alert, Halt, Notice, Status, current_policy
from fleet.readouts.troubles import troubles
from fleet.rules.concerns import Severity
from fleet.rules.limits import Commitment
from fleet.rules.policy import Policy
from fleet.rules.state import FleetState
from fleet.templatetags.figures import ago
from fleet.views.dashboard import CYCLE_STALE

CRITICAL, WARNING, INFO = GRAVEST_FIRST = (Severity.CRITICAL, Severity.WARNING, Severity.INFO)
ALERT_NAMES = {
    CRITICAL: ("critical alert", "critical alerts"),
    WARNING: ("warning", "warnings"),
    INFO: ("alert for information", "alerts for information"),
}


@dataclass(frozen=True, slots=True)
class Need:
    severity: Severity
    text: str
    address: str
    count: int | None = None  # None for a state of the whole fleet, such as a pause


def front_page(may_change: bool) -> dict[str, Any]:
    now, problem = clock.now(), ""
    try:
        policy = current_policy()
    except ImproperlyConfigured as error:
        policy, problem = Policy(), str(error)
    state, status = snapshot.load(now, policy), Status.get()
    policy_page = reverse("admin:fleet_policyversion_add" if may_change else "admin:fleet_policyversion_changelist")
    needs = [*_standstills(state, problem, policy_page), *_silences(status, now), *_waiting(state)]
    return {
        "needs": sorted((need for need in needs if need.count != 0), key=lambda n: GRAVEST_FIRST.index(n.severity)),
        "mode": "" if problem else policy.mode,
        "policy_page": policy_page,
        "paying": Commitment.of(state),
        "monitored_at": status.monitored_at,
        "open_alerts": Alert.objects.open().count(),
    }


def _rows(table: str, **query: str) -> str:
    return reverse(f"admin:{table}_changelist", query=query)


def _standstills(state: FleetState, problem: str, policy_page: str) -> Iterator[Need]:
    if problem:
        yield Need(CRITICAL, problem, policy_page)
    if Halt.current(state.now):
        yield Need(CRITICAL, "The fleet is halted.", _rows("fleet_halt", show="current"))
    if state.policy.paused:
        yield Need(WARNING, "Automatic actions are paused. Rentals go on billing.", policy_page)


def _silences(status: Status, now: datetime) -> Iterator[Need]:
    page, check = _rows("fleet_status"), "Check that `proofherd serve` is running."
    if not status.monitored_at:
        yield Need(CRITICAL, f"The monitor has not run yet. {check}", page)
    elif now - status.monitored_at > snapshot.STALE:
        yield Need(CRITICAL, f"The monitor last ran {ago(status.monitored_at)}. {check}", page)
    elif (since := status.cycled_at or status.watching_since) and now - since > CYCLE_STALE:
        last = f"last ran {ago(status.cycled_at)}" if status.cycled_at else "has never run"
        yield Need(CRITICAL, f"The cycle {last}, so the fleet is not following demand.", page)


def _waiting(state: FleetState) -> Iterator[Need]:
    def need(severity: Severity, count: int, one: str, many: str, table: str, **query: str) -> Need:
        return Need(severity, one if count == 1 else many, _rows(table, **query), count)

    now = state.now
    alerts = dict(Alert.objects.needing_attention(now).order_by().values_list("severity").annotate(Count("id")))
    for severity, names in ALERT_NAMES.items():
        yield need(severity, alerts.get(severity, 0), *names, "fleet_alert", show="attention", severity__exact=severity)
    unhealthy, approvals = len(troubles(state)), Action.waiting(now).count()
    yield need(WARNING, unhealthy, "unhealthy instance", "unhealthy instances", "fleet_instance", show="unhealthy")
    yield need(WARNING, approvals, "action awaits approval", "actions await approval", "fleet_action", show="waiting")
    proposed, held = proposals.pending(now).count(), len(holds.in_force(now))
    yield need(WARNING, proposed, "proposal waits for you", "proposals wait for you", "agent_proposal", show="waiting")
    yield need(WARNING, held, "hold keeps back the plan", "holds keep back the plan", "agent_hold", show="current")
    failing = Notice.objects.filter(due_at__isnull=False, failures__gt=0).count()
    yield need(WARNING, failing, "notification is failing", "notifications are failing", "fleet_notice", show="failing")
    crowded = Knowledge.objects.current(now).filter(waiting=True).count()
    yield need(INFO, crowded, "directive waits for room", "directives wait for room", "agent_knowledge", show="waiting")
