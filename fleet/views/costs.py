"""What some days cost, by machine, day or instance."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from fleet import clock
from fleet.readouts import spending
from fleet.views.replies import reading


@reading
def costs(request: HttpRequest) -> HttpResponse:
    context = spending.answer(request.GET.dict(), timezone.get_current_timezone(), clock.now())
    return render(request, "costs/page.html", context)
