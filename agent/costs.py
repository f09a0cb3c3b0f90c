"""Tells the statement what the model cost."""

from datetime import datetime
from typing import Any

from django.db.models import Sum

from agent.models import Cycle


def model_cost(since: datetime, until: datetime, **signal: Any) -> tuple[float, int]:
    cycles = Cycle.objects.filter(started_at__gte=since, started_at__lt=until)
    return cycles.aggregate(all=Sum("cost", default=0))["all"], cycles.filter(cost=None, model_calls__gt=0).count()
