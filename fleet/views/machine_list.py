"""The list of machines."""

from datetime import datetime
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from fleet import clock
from fleet.models import Instance, Machine, Note, Record
from fleet.operator.input_checks import Refused, checked
from fleet.readouts import costs, sales
from fleet.rules.state import Stance
from fleet.views.replies import page_of, reading

PAGE_SIZE, SEARCH_LIMIT = 50, 200


@reading
def machines(request: HttpRequest) -> HttpResponse:
    now, text, wanted = clock.now(), request.GET.get("q", ""), request.GET.get("stance", "")
    context: dict[str, Any] = {"q": text, "wanted": wanted, "stances": list(Stance)}
    try:
        found = _matching(checked(text, SEARCH_LIMIT, "search", optional=True), wanted, now)
    except Refused as error:
        return render(request, "market/machines.html", context | {"error": str(error)})
    ranked = found.annotate(proofs=Sum("records__proofs", default=0)).order_by("-proofs", "id").values_list("id")
    page = page_of(request, ranked, PAGE_SIZE)
    ids = [machine_id for (machine_id,) in page]
    shown = Machine.objects.prefetch_related("records").in_bulk(ids)
    noted = dict(Note.objects.in_force(now).filter(machine__in=ids).values_list("machine").annotate(Count("id")))
    rented = set(Instance.objects.ours().present().filter(machine__in=ids).values_list("machine", flat=True))
    running, margins = costs.by_record(costs.beliefs(now), ids), sales.margins("machine", ids, now)
    rows = [
        {
            "machine": shown[key],
            "stance": shown[key].stance_at(now),
            "notes": noted.get(key, 0),
            "rented": key in rented,
            "records": [(record, running.get(record.pk)) for record in shown[key].records.all()],
            "margin": margins.get(key),
        }
        for key in ids
    ]
    return render(request, "market/machines.html", context | {"page": page, "rows": rows, "margins": bool(margins)})


def _matching(text: str, wanted: str, now: datetime) -> QuerySet[Machine]:
    found = Machine.objects.all()
    for word in text.replace("_", " ").split():
        found = found.filter(
            Q(id__startswith=word.removeprefix("#"))
            | Q(location__icontains=word)
            | Q(stance_reason__icontains=word)
            | Q(id__in=Record.objects.filter(gpu_name__icontains=word).values("machine"))
            | Q(id__in=Note.objects.in_force(now).filter(text__icontains=word).values("machine"))
        )
    if wanted == Stance.NEUTRAL:
        return found.filter(Q(stance=wanted) | Q(stance_expires_at__lte=now))
    return found.filter(stance=wanted).exclude(stance_expires_at__lte=now) if wanted in list(Stance) else found
