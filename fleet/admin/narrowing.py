"""A list's filter by instance, machine and time. Its form stands above the list, where a phone shows it first."""

from collections.abc import Callable, Iterator
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils import timezone

from fleet import clock
from fleet.operator.input_checks import Invalid
from fleet.operator.periods import Shortcut
from fleet.readouts.action_history import FILTERS


class Narrowing(admin.ListFilter):
    title = "period"
    example: str  # of a time
    # Both take what was typed, the zone and the present time. `narrow` first takes the rows, and raises Invalid.
    shortcuts_for: Callable[..., list[Shortcut]]
    narrow: Callable[..., Any]

    def __init__(self, request: HttpRequest, params: dict[str, Any], model: Any, model_admin: Any) -> None:
        super().__init__(request, params, model, model_admin)
        self.typed = {name: params.pop(name, [""])[-1] for name in FILTERS}
        self.others = {name: value for name, value in request.GET.items() if name not in (*FILTERS, "p")}
        self.error = ""

    def has_output(self) -> bool:
        return True

    def expected_parameters(self) -> list[str | None]:
        return list(FILTERS)

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        try:
            return self.narrow(queryset, self.typed, timezone.get_current_timezone(), clock.now())
        except Invalid as error:
            self.error = str(error)
            return queryset.none()

    def choices(self, changelist: Any) -> Iterator[Any]:
        for name, since, until, chosen in self.shortcuts_for(self.typed, timezone.get_current_timezone(), clock.now()):
            query = changelist.get_query_string({**self.typed, "since": since, "until": until})
            yield {"selected": chosen and "since" in self.request.GET, "query_string": query, "display": name}
