"""The Notes tab of Agent Activity."""

from datetime import datetime
from typing import Any

from django.db.models import Count, F, Max, Window
from django.db.models.functions import RowNumber
from django.http import HttpRequest

from fleet.models import Note
from fleet.operator import notes
from fleet.operator.input_checks import Invalid
from fleet.views.notes import ORDER
from fleet.views.replies import page_of

MACHINES_PER_PAGE, NOTES_PER_MACHINE = 10, 6


def context(request: HttpRequest, now: datetime) -> dict[str, Any]:
    """By machine, the latest written about first."""
    try:
        found = notes.search(request.GET.get("q", ""), now)
    except Invalid as error:
        return {"problem": str(error)}
    machines = found.values_list("machine").annotate(last=Max("id")).order_by("-last")
    page = page_of(request, machines, MACHINES_PER_PAGE)
    groups: dict[int, list[Note]] = {machine_id: [] for machine_id, _ in page}
    theirs = found.filter(machine__in=list(groups))
    ranked = theirs.annotate(place=Window(RowNumber(), partition_by=F("machine"), order_by=ORDER))
    for note in ranked.filter(place__lte=NOTES_PER_MACHINE).order_by(*ORDER):
        groups[note.machine_id].append(note)
    counts = dict(theirs.values_list("machine").annotate(Count("id")).order_by())
    return {"page": page, "groups": [(key, shown, counts.get(key, 0) - len(shown)) for key, shown in groups.items()]}
