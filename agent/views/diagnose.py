"""The instance page's Diagnose button. It is here since only the agent can call a model."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from agent.tools.diagnosis import for_operator
from fleet.clients import connect
from fleet.gate.problems import PROBLEMS
from fleet.models import Instance
from fleet.readouts.diagnosis import NotDiagnosable
from fleet.views.access import operator_required


@operator_required
def diagnose(request: HttpRequest, vast_id: int) -> HttpResponse:
    get_object_or_404(Instance, vast_id=vast_id)
    try:
        found = for_operator(connect(), vast_id, request.user.get_username())
        messages.info(request, f"Diagnosed: {found.get_verdict_display()}.")
    except (NotDiagnosable, *PROBLEMS) as error:
        messages.error(request, str(error))
    return redirect("instance", vast_id)
