"""The ledger, and what Vast.ai says about the account's money. People only read it."""

from collections.abc import Iterator, Mapping
from datetime import datetime, tzinfo
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.response import TemplateResponse
from django.utils import timezone

from fleet import clock
from fleet.admin.base import ReadOnlyAdmin, column, machine_link
from fleet.admin.exporting import Exporting
from fleet.admin.narrowing import Narrowing
from fleet.models import Balance, Bill, Instance, Spend, TopUp
from fleet.money import ledger_sums, ledger_totals
from fleet.money.ledger_totals import PARTS
from fleet.operator import periods
from fleet.operator.periods import Period
from fleet.readouts import spending
from fleet.readouts.action_history import typed_id
from fleet.readouts.spreadsheets import stream
from fleet.templatetags.figures import whole

HOUR = "hour"


@admin.register(Bill)
class BillAdmin(ReadOnlyAdmin):
    list_display = ("vast_id", column("total", "charged"), column("others", "while not ours"), "checked_at", "dispute")
    list_filter = (("dispute", admin.EmptyFieldListFilter),)
    ordering = ("-vast_id",)
    search_fields = ("vast_id", "dispute")


@admin.register(Balance)
class BalanceAdmin(ReadOnlyAdmin):
    list_display = ("at", "credit")
    list_filter = ("at",)
    ordering = ("-at",)


@admin.register(TopUp)
class TopUpAdmin(ReadOnlyAdmin):
    list_display = ("at", "amount")
    list_filter = ("at",)
    ordering = ("-at",)


class HoursAsked(Narrowing):
    shortcuts_for = staticmethod(spending.shortcuts)
    example = "yesterday"

    @staticmethod
    def narrow(rows: Any, typed: Mapping[str, str], zone: tzinfo, now: datetime) -> Any:
        for noun, field in (("instance", "vast_id"), ("machine", "machine")):
            if key := typed_id(typed, noun):
                rows = rows.filter(instance__in=Instance.objects.filter(**{field: key}))
        period = _period(typed, zone, now)
        return rows if period == Period(zone=zone) else rows.filter(period.holds("hour"))


def _period(typed: Mapping[str, str], zone: tzinfo, now: datetime) -> Period:
    return periods.times(typed.get("since", ""), typed.get("until", ""), zone, now)


class SumsAsked(admin.SimpleListFilter):
    """Leads from the hours to their sums."""

    title = "grouping"
    parameter_name = "by"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(by, by.capitalize()) for by in (*spending.GROUPINGS, HOUR)]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset

    def choices(self, changelist: Any) -> Iterator[Any]:
        days = {name: self.request.GET.get(name, "") for name in ("since", "until")}
        for by, name in self.lookup_choices:
            yield {"selected": by == HOUR, "query_string": f"?{urlencode({'by': by, **days})}", "display": name}


@admin.register(Spend)
class SpendAdmin(Exporting):
    """It opens on sums by machine, day or instance. Any other filter, or `by=hour`, lists the hours behind them."""

    list_display = (
        *("hour", column("vast_id", "instance", str), machine_link()),
        *(column(name, name) for name in (*PARTS, "total")),
        column("proofs", "proofs", whole),
    )
    list_filter = (HoursAsked, SumsAsked)
    ordering = ("-hour",)
    sortable_by = ("hour",)  # No other order has an index.
    search_fields = ("instance__vast_id", "instance__machine__id", "instance__gpu_name")

    def get_queryset(self, request: HttpRequest) -> Any:
        return ledger_totals.with_parts(super().get_queryset(request))

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        """The instances are searched first, since the ledger is far longer."""
        if not search_term.strip():
            return queryset, False
        instances = self.admin_site.get_model_admin(Instance)
        found, _ = instances.get_search_results(request, Instance.objects.all(), search_term)
        return queryset.filter(instance__in=found), False

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if request.GET.get("by") == HOUR or set(request.GET) - {"by", "since", "until", "page"}:
            return super().changelist_view(request, extra_context)
        context = spending.answer(request.GET.dict(), timezone.get_current_timezone(), clock.now())
        context |= {**self.admin_site.each_context(request), "title": "Ledger", "opts": self.opts}
        return TemplateResponse(request, "admin/past/ledger.html", context)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        page: Any = super().get_changelist_instance(request)
        if not page.result_count:
            return page
        if any(request.GET.get(name) for name in set(request.GET) - {"by", "since", "until", "p", "o"}):
            page.total = sum(ledger_totals.parts_of(page.queryset).values())
        else:
            page.total = ledger_sums.total(
                _period(request.GET.dict(), timezone.get_current_timezone(), clock.now())
            ).total
        return page

    def as_csv(self, rows: Any) -> HttpResponseBase:
        zone, figures = timezone.get_current_timezone(), ("machine_id", *PARTS, "total", "proofs")
        hours = rows.values_list("hour", "vast_id", *figures).iterator()
        table = ([hour.astimezone(zone).isoformat(), *rest] for hour, *rest in hours)
        return stream("ledger-hours", ["hour", "instance_id", *figures], table)
