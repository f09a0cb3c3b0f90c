"""The Notes tab of Agent Activity."""

from datetime import datetime
from typing import Any

from django.db.models import Count, F, Max, Window
from django.db.models.functions import RowNumber
from django.http import HttpRequest

from fleet.models import Note
from fleet.operator import notes
from fleet.operator.input_checks import Invalid
from fleet.views.notes import ORDER, undoable
from fleet.views.replies import page_of

MACHINES_PER_PAGE, NOTES_PER_MACHINE = 10, 6


def context(request: HttpRequest, now: datetime) -> dict[str, Any]:
    """By machine, the latest written about first."""
    query = request.GET.get("q", "").strip()
    try:
        found = notes.search(query, now)
    except Invalid as error:
        return {"problem": str(error)}
    machines = found.values_list("machine").annotate(last=Max("id"), total=Count("id")).order_by("-last")
    page = page_of(request, machines, MACHINES_PER_PAGE)
    groups: dict[int, list[Note]] = {machine_id: [] for machine_id, *_ in page}
    theirs = found.filter(machine__in=list(groups))
    ranked = theirs.annotate(place=Window(RowNumber(), partition_by=F("machine"), order_by=ORDER))
    for note in ranked.filter(place__lte=NOTES_PER_MACHINE).order_by(*ORDER):
        groups[note.machine_id].append(note)
    rows = [(key, groups[key], count, count - len(groups[key]), newest) for key, newest, count in page]
    return {"page": page, "groups": rows, "query": query, "archived": undoable(request)}
