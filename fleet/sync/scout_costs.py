"""What scouts have cost since the market's price fell under cost."""

from dataclasses import replace
from datetime import datetime

from fleet.models import Action, Outcome, Status
from fleet.rules.demand import HOUR
from fleet.rules.lifecycle import Cause, Kind
from fleet.rules.sales import Sales
from fleet.rules.steps import REMOVES


def with_scouts(sales: Sales, now: datetime) -> Sales:
    """`sales` with the scouts' count and cost: their rent until stopped, and the download of each new rental."""
    out: set[int] = set()
    scouts, usd = 0, 0.0
    since = sales.under_cost_since
    taken = Action.objects.filter(outcome=Outcome.DONE, created_at__gte=since) if since else Action.objects.none()
    for action in taken.select_related("instance").order_by("id"):
        if not (instance := action.instance):
            continue
        if action.cause == Cause.SCOUT:
            out.add(instance.pk)
            scouts, usd = scouts + 1, usd + instance.dph * ((now - action.created_at) / HOUR)
            if action.kind == Kind.LAUNCH:
                usd += Status.get().cluster.download_gb(instance.layout) * instance.download_per_gb
        elif action.kind in REMOVES and instance.pk in out:
            out.remove(instance.pk)
            usd -= instance.dph * ((now - action.updated_at) / HOUR)
    return replace(sales, scouts=scouts, scouts_usd=usd)
