"""Adds Diagnose to the fleet's list of instances, since only the agent can call a model."""

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from agent.tools.diagnosis import MOST_AT_ONCE, for_operator
from fleet.admin.base import ModelAdmin
from fleet.clients import connect
from fleet.gate.problems import PROBLEMS
from fleet.models import Instance
from fleet.readouts.diagnosis import NotDiagnosable


@admin.action(description="Diagnose", permissions=["change"])
def diagnose(modeladmin: ModelAdmin, request: HttpRequest, instances: QuerySet[Instance]) -> None:
    if instances.count() > MOST_AT_ONCE:
        messages.error(request, f"Choose at most {MOST_AT_ONCE} instances to diagnose.")
        return
    for instance in instances:
        if not instance.vast_id:
            messages.error(request, f"Vast.ai has not confirmed {instance}, so there is nothing to diagnose.")
            continue
        try:
            found = for_operator(connect(), instance.vast_id, request.user.get_username())
            messages.info(request, f"{found.headline} {found.reason}")
        except (NotDiagnosable, *PROBLEMS) as error:
            messages.error(request, str(error))


_instances = admin.site.get_model_admin(Instance)
_instances.actions = (*(_instances.actions or ()), diagnose)
