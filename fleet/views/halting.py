"""The Halt button's page, and the banner that every page carries during a halt."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from fleet.access.auth import is_operator, who
from fleet.gate import halt_orders, halts
from fleet.gate.problems import PROBLEMS
from fleet.models import Halt
from fleet.operator.input_checks import Refused
from fleet.views.access import operator_required
from fleet.views.replies import change, reading


@reading
def question(request: HttpRequest) -> HttpResponse:
    return _ask(request)


@operator_required
def halt(request: HttpRequest) -> HttpResponse:
    at_once, destroy = "now" in request.POST, "destroy" in request.POST
    try:
        outside = halt_orders.connect()
        until = halt_orders.moment(request.POST.get("until", ""), outside.clock.now())
        warning = halt_orders.warning(outside, at_once=at_once, destroy=destroy)
        halts.halt(outside, who(request).name, at_once=at_once, destroy=destroy, until=until)
    except PROBLEMS as error:
        return _ask(request, str(error))
    if at_once:  # Work may have begun since they were asked. The banner tells the rest.
        messages.info(request, " ".join(warning))
    return redirect("dashboard")


@change
def resume(request: HttpRequest) -> str:
    outside = halt_orders.connect()
    if "sectors" in request.POST and Halt.current(outside.clock.now()):  # That button must not end a newer halt.
        raise Refused("The fleet is halted. Resume it first.")
    return halt_orders.resume(outside, who(request).name)


@reading
def banner(request: HttpRequest) -> HttpResponse:
    return render(request, "fleet/halted.html")


def _ask(request: HttpRequest, error: str = "") -> HttpResponse:
    try:
        warning = halt_orders.warning(halt_orders.connect()) if is_operator(request) else []
    except PROBLEMS as problem:
        warning, error = [], str(problem)
    return render(request, "fleet/halt.html", {"warning": warning, "error": error})
