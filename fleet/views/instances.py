"""One rental: how it is doing, and what an operator can do with it."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from fleet import clock
from fleet.clients import connect
from fleet.gate import orders, previews
from fleet.gate.orders import ORDERS
from fleet.gate.problems import PROBLEMS
from fleet.models import Instance
from fleet.operator import logs
from fleet.operator.input_checks import Refused
from fleet.readouts import costs, layout, sales, timeline
from fleet.rules.lifecycle import FITS, Kind
from fleet.rules.policy import DEDICATED
from fleet.views import asking, cuzk
from fleet.views.access import operator_required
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
        "held": layout.held_now().get(row.pk),
        "link": layout.link(row),
        "pipeline": cuzk.pipeline(row.cuzk),
        "diagnosis": row.diagnoses.first(),
        "events": timeline.events([row], row.actions.all()),
    }
    return render(request, "market/instance.html", context | _log(request, row))


@reading
def log(request: HttpRequest, vast_id: int) -> HttpResponse:
    row = get_object_or_404(Instance.objects.defer("cuzk"), vast_id=vast_id)
    return render(request, "market/log.html", {"instance": row} | _log(request, row))


@reading
def pipeline(request: HttpRequest, vast_id: int) -> HttpResponse:
    row = get_object_or_404(Instance, vast_id=vast_id)
    return render(request, "market/pipeline.html", {"instance": row, "pipeline": cuzk.pipeline(row.cuzk)})


@operator_required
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
    messages.success(request, answer.text)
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


def _log(request: HttpRequest, row: Instance) -> dict[str, Any]:
    source = request.GET.get("source", "")
    sources = row.log.order_by("source").values_list("source", flat=True).distinct()[:MOST_SOURCES]
    ours = layout.NODE_SOURCES if row.layout == DEDICATED else ()
    return {"source": source, "sources": sorted({*sources, *ours}), "lines": logs.tail(row, LOG_LINES, source)}
