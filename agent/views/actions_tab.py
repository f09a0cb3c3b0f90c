"""The Actions tab of Agent Activity."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest

from fleet.models import Action, Outcome
from fleet.views.replies import page_of


def context(request: HttpRequest, now: datetime) -> dict[str, Any]:
    chosen = request.GET.get("outcome", "")
    rows = Action.objects.filter(outcome=chosen) if chosen in tuple(Outcome) else Action.objects.all()
    return {"page": page_of(request, rows), "outcomes": Action._meta.get_field("outcome").choices, "chosen": chosen}
