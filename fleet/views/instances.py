"""One rental: how it is doing, and what an operator can do with it."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from django.contrib import messages
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from fleet import clock, snapshot
from fleet.clients import connect
from fleet.gate import orders, previews
from fleet.gate.orders import ORDERS
from fleet.gate.problems import PROBLEMS
from fleet.models import Instance, Status
from fleet.operator import logs
from fleet.operator.input_checks import Refused
from fleet.readouts import condition, costs, layout, sales, timeline
from fleet.rules.health import assess
from fleet.rules.lifecycle import FITS, Kind
from fleet.rules.policy import DEDICATED
from fleet.views import asking, cuzk, instance_rows
from fleet.views.access import asks_first, operator_required
from fleet.views.replies import reading

LOG_LINES, MOST_SOURCES = 200, 12


@reading
def instance(request: HttpRequest, vast_id: int) -> HttpResponse:
    row = get_object_or_404(Instance.objects.select_related("machine", "node__host"), vast_id=vast_id)
    now = clock.now()
    shares, fil_usd = sales.estimates("instance", [row.pk], now)
    context = {
        "instance": row,
        "running_cost": costs.running(row, costs.beliefs(now)),
        "share": shares.get(row.pk),
        "fil_usd": fil_usd,
        "orders": [(kind, label) for kind, (label, _) in ORDERS.items() if row.ours and row.phase in FITS[kind]],
        "link": layout.link(row),
        "pipeline": cuzk.pipeline(row.cuzk),
        "diagnosis": row.diagnoses.first(),
        "events": timeline.events([row], row.actions.all()),
        **_health(row, now),
    }
    if "HX-Request" in request.headers:
        return render(request, "market/instance_refresh.html", context)
    return render(request, "market/instance.html", context | _log(request, row))


@reading
def log(request: HttpRequest, vast_id: int) -> HttpResponse:
    row = get_object_or_404(Instance.objects.defer("cuzk"), vast_id=vast_id)
    return render(request, "market/log.html", {"instance": row} | _log(request, row))


@reading
def pipeline(request: HttpRequest, vast_id: int) -> HttpResponse:
    row = get_object_or_404(Instance, vast_id=vast_id)
    return render(request, "market/pipeline.html", {"instance": row, "pipeline": cuzk.pipeline(row.cuzk)})


@asks_first
def order(request: HttpRequest, vast_id: int, kind: Kind) -> HttpResponse:
    """Asks first; once confirmed, goes through the gate."""
    row = get_object_or_404(Instance, vast_id=vast_id)
    label, warning = ORDERS[kind]
    context = {"title": f"{label} {row}", "back": reverse("instance", args=[vast_id]), "back_to": str(row)}
    if (problem := asking.reason_error(request)) or "seen" not in request.POST:
        question = {"instance": row, "kind": kind, "label": label, "warning": warning, "seen": asking.latest_action()}
        return render(
            request,
            "market/order.html",
            context | question | {"error": problem, "effect": previews.of_order(kind, [vast_id])},
        )
    try:
        with asking.one_at_a_time():
            answer = orders.change(connect(), kind, vast_id, asking.word(request))
    except PROBLEMS as error:
        messages.error(request, str(error))
        return redirect("instance", vast_id)
    if answer.outcome in orders.NOT_TAKEN:
        return render(request, "market/verdicts.html", asking.verdicts([asking.Row(str(row), answer)]) | context)
    text, done = asking.receipt(answer)
    messages.add_message(request, messages.SUCCESS if done else messages.WARNING, text)
    return redirect("instance", vast_id)


@operator_required
def pin(request: HttpRequest, vast_id: int) -> HttpResponse:
    row, pinned = get_object_or_404(Instance.objects.ours(), vast_id=vast_id), request.POST.get("pinned") == "true"
    try:
        messages.success(request, orders.pin(row, pinned, request.user.get_username()))
    except Refused as error:
        messages.error(request, str(error))
    return redirect("instance", vast_id)


@operator_required
def adopt(request: HttpRequest, vast_id: int) -> HttpResponse:
    get_object_or_404(Instance, vast_id=vast_id)
    address, pinned = request.POST.get("curio_address", "").strip(), "pinned" in request.POST
    try:
        held, _ = orders.adopt(connect(), vast_id, address, request.user.get_username(), pinned=pinned)
        messages.success(request, held.message)
    except (Instance.DoesNotExist, *PROBLEMS) as error:
        messages.error(request, str(error))
    return redirect("instance", vast_id)


def _health(row: Instance, now: datetime) -> dict[str, Any]:
    """The dashboard's judgment of this rental. The page still opens while the stored policy is invalid."""
    found: dict[str, Any] = {"condition": condition.of_row(row, now)}
    if row.ours and not row.ended_at:
        monitored_at = Status.get().monitored_at
        found |= {
            "monitored_at": monitored_at,
            "monitor_stale": not monitored_at or now - monitored_at > snapshot.STALE,
        }
        with suppress(ImproperlyConfigured):
            state = snapshot.load(now)
            views = [view for view in state.instances if view.key == row.pk]
            for judged in instance_rows.describe(views, state, assess(state).faults):
                found |= {name: judged[name] for name in ("condition", "held", "fault", "boot")}
    return found


def _log(request: HttpRequest, row: Instance) -> dict[str, Any]:
    source = request.GET.get("source", "")
    sources = row.log.order_by("source").values_list("source", flat=True).distinct()[:MOST_SOURCES]
    ours = layout.NODE_SOURCES if row.layout == DEDICATED else ()
    return {"source": source, "sources": sorted({*sources, *ours}), "lines": logs.tail(row, LOG_LINES, source)}
