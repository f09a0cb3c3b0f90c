"""The list of machines, in any order from best to worst."""

from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from fleet import clock
from fleet.models import Instance, Note
from fleet.operator.input_checks import Invalid, Refused
from fleet.readouts import costs, machine_ranking, sales
from fleet.rules.state import Stance
from fleet.templatetags.figures import NOTHING
from fleet.views.replies import page_of, reading

PAGE_SIZE = 50
ORDERS: dict[machine_ranking.Order, str] = {
    "-proofs": "Most proofs",
    "cost_per_proof": "Cheapest per proof",
    "-cost_per_proof": "Dearest per proof",
    "error_rate": "Lowest error rate",
    "-error_rate": "Highest error rate",
    "-errors": "Most errors",
    "errors": "Fewest errors",
    "-dollars": "Most spent",
    "dollars": "Least spent",
    "proofs": "Fewest proofs",
    "id": "Lowest id",
    "-id": "Highest id",
}
# Each column's title, the order that a first click on it gives, and its classes.
COLUMNS = (
    ("Cost per\n1,000 proofs", "cost_per_proof", ""),
    ("Proofs", "-proofs", ""),
    ("Error\nrate", "-error_rate", ""),
    ("Spent", "-dollars", "roomy"),
)


@reading
def machines(request: HttpRequest) -> HttpResponse:
    now, text, wanted = clock.now(), request.GET.get("q", ""), request.GET.get("stance", "")
    order = request.GET.get("order", "").strip().lower() or "-proofs"
    context: dict[str, Any] = {"q": text, "wanted": wanted, "stances": list(Stance), "order": order, "orders": ORDERS}
    try:
        if order not in ORDERS:
            raise Invalid(f"Machines cannot be sorted by {order[:40]!r}. Choose an order from the list.")
        page = page_of(request, machine_ranking.ranked(order, text, wanted, now), PAGE_SIZE)
    except Refused as error:
        return render(request, "market/machines.html", context | {"error": str(error)})
    shown = list(page)
    prefetch_related_objects(shown, "records")
    ids = [machine.pk for machine in shown]
    noted = dict(Note.objects.in_force(now).filter(machine__in=ids).values_list("machine").annotate(Count("id")))
    rented = set(Instance.objects.ours().present().filter(machine__in=ids).values_list("machine", flat=True))
    running, margins = costs.by_record(costs.beliefs(now), ids), sales.margins("machine", ids, now)
    rows = [
        {
            "machine": machine,
            "stance": machine.stance_at(now),
            "error_rate": NOTHING if machine.error_rate is None else f"{machine.error_rate:.1%}",
            "notes": noted.get(key, 0),
            "rented": key in rented,
            "records": [(record, running.get(record.pk)) for record in machine.records.all()],
            "margin": margins.get(key),
        }
        for key, machine in zip(ids, shown, strict=True)
    ]
    context |= {
        "columns": [_heading(*column, order) for column in COLUMNS],
        "query": urlencode({"order": order, "q": text, "stance": wanted if wanted in list(Stance) else ""}),
    }
    return render(request, "market/machines.html", context | {"page": page, "rows": rows, "margins": bool(margins)})


def _heading(title: str, first: str, classes: str, order: str) -> dict[str, str]:
    """A click on the column that is sorted reverses it."""
    figure = first.removeprefix("-")
    direction, then = {figure: ("ascending", f"-{figure}"), f"-{figure}": ("descending", figure)}.get(
        order, ("", first)
    )
    return {"title": title, "classes": classes, "direction": direction, "then": then}
