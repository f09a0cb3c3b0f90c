"""What the admin's list of machines needs to show the best and the worst."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from fleet import clock
from fleet.admin.base import ReadableList, column
from fleet.admin.exporting import Exporting
from fleet.readouts import machine_ranking
from fleet.templatetags.figures import per_thousand, whole

FIGURE_COLUMNS = (
    column("cost_per_proof", "cost per 1,000 proofs", per_thousand),
    column("proofs", "proofs", whole),
    column("errors", "errors", whole),
    column("error_rate", "error rate", "{:.1%}".format),
    column("dollars", "spent"),
)


class BlanksLast(ReadableList):
    """A machine with no proof is neither the cheapest nor the dearest."""

    def get_ordering(self, request: HttpRequest, queryset: Any) -> list[Any]:
        orders = super().get_ordering(request, queryset)
        return [machine_ranking.blanks_last(order) if isinstance(order, str) else order for order in orders]


class RankedMachines(Exporting):
    def get_changelist(self, request: HttpRequest, **options: Any) -> type[ReadableList]:
        return BlanksLast

    def get_queryset(self, request: HttpRequest) -> Any:
        return machine_ranking.with_figures(super().get_queryset(request)).order_by("id")

    def as_csv(self, rows: Any) -> HttpResponse:
        return machine_ranking.as_csv(rows, clock.now())
