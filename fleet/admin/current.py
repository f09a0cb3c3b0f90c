"""A list's first filter, which opens it on the rows that matter now."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from fleet import clock
from fleet.rules.lifecycle import ENDED

ALL = "all"
Narrow = Callable[[Any, datetime], QuerySet[Any]]  # picks a view's rows, given all rows and the time


class Current(admin.SimpleListFilter):
    title = "view"
    parameter_name = "show"
    views: dict[str, tuple[str, Narrow]]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [*((key, label) for key, (label, _) in self.views.items()), (ALL, "All")]

    def value(self) -> str:
        """Unless a view was chosen, a search looks through every row."""
        if (chosen := super().value()) and chosen in (*self.views, ALL):
            return chosen
        return ALL if self.request.GET.get("q", "").strip() else next(iter(self.views))

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        # An action gets every row that was ticked, even one that has left this view since the page was drawn.
        ticked = request.method == "POST" and request.POST.get("select_across", "0") == "0"
        return queryset if ticked or self.value() == ALL else self.views[self.value()][1](queryset, clock.now())

    def choices(self, changelist: Any) -> Iterator[Any]:
        _djangos_all, *ours = super().choices(changelist)
        return iter(ours)

    def hidden(self, changelist: Any) -> dict[str, Any]:
        """How many rows match the search and the other filters but lie outside this view, and where they are."""
        if self.value() == ALL:
            return {}
        matching = changelist.get_queryset(self.request, exclude_parameters=self.expected_parameters()).count()
        return {
            "view": self.views[self.value()][0],
            "count": matching - changelist.result_count,
            "address": changelist.get_query_string({self.parameter_name: ALL}),
        }


class OfPresentInstances(Current):
    views = {"current": ("Of present instances", lambda rows, now: rows.exclude(instance__phase__in=ENDED))}


def current(**views: tuple[str, Narrow]) -> type[Current]:
    """Makes a filter for `list_filter`. The list opens on the first view, and ?show=KEY picks another."""
    return type("Current", (Current,), {"views": views})
