"""The coming week, with a form that adds a scheduled change and a button that cancels each."""

from datetime import datetime
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from fleet import clock
from fleet.access.auth import who
from fleet.models import ScheduledChange
from fleet.operator import schedule
from fleet.readouts.week import coming_week
from fleet.views.access import operator_required
from fleet.views.replies import change, reading
from fleet.views.schedule_form import ScheduleForm

MOST_STRETCHES = 40


def page(request: HttpRequest) -> HttpResponse:
    """The form is sent to the page's own address, so that a reload or a new login leads back to the page."""
    return (_add if request.method == "POST" else _show)(request)


@change
def cancel(request: HttpRequest, change_id: int) -> str:
    return schedule.cancel(get_object_or_404(ScheduledChange, pk=change_id), who(request).name, clock.now())


@reading
def _show(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:
        return render(request, "fleet/week.html", _week())
    return render(request, "fleet/schedule.html", {**_week(), "form": ScheduleForm()})


@operator_required
def _add(request: HttpRequest) -> HttpResponse:
    form = ScheduleForm(request.POST)
    if receipt := form.save(who(request).name, clock.now()):
        messages.success(request, receipt)
        return redirect("schedule")
    return render(request, "fleet/schedule.html", {**_week(), "form": form})


def _week() -> dict[str, Any]:
    week = coming_week(now := clock.now())
    first, last = week.midnights[0].timestamp(), week.midnights[-1].timestamp()

    def percent(moment: datetime) -> str:
        return f"{100 * (moment.timestamp() - first) / (last - first):.2f}"

    def path(spans: Any) -> str:
        return "".join(f"M{percent(start)} 0H{percent(end)}V1H{percent(start)}Z" for start, end in spans)

    return {
        "week": week,
        "days": week.midnights[:-1],
        "grid": "".join(f"M{percent(midnight)} 0V1" for midnight in week.midnights[1:-1]),
        "now": percent(now),
        "entries": [(entry, path(entry.spans)) for entry in week.entries],
        "stretches": week.stretches[:MOST_STRETCHES],
        "left_out": len(week.stretches[MOST_STRETCHES:]),
    }
