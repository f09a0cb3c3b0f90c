"""The Actions tab of Agent Activity."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest
from django.utils import timezone

from fleet.models import Action, Outcome
from fleet.operator.input_checks import Invalid
from fleet.readouts import action_history
from fleet.views.replies import page_of


def context(request: HttpRequest, now: datetime) -> dict[str, Any]:
    zone, typed = timezone.get_current_timezone(), {name: request.GET.get(name, "") for name in action_history.FILTERS}
    chosen = outcome if (outcome := request.GET.get("outcome", "")) in tuple(Outcome) else ""
    form = {
        "outcomes": Action._meta.get_field("outcome").choices,
        "chosen": chosen,
        "typed": typed,
        "narrowed": any(typed.values()),
        "shortcuts": action_history.shortcuts(typed, zone, now),
    }
    rows = Action.objects.filter(outcome=chosen) if chosen else Action.objects.all()
    try:
        page = page_of(request, action_history.as_typed(rows, typed, zone, now))
    except Invalid as error:
        return form | {"error": str(error)}
    ids = {f"{noun}_id": action_history.typed_id(typed, noun) for noun in ("instance", "machine")}
    query = {name: value for name, value in {**typed, **ids, "outcome": chosen, "tz": zone}.items() if value}
    return form | {"page": page, "query": urlencode(query)}
