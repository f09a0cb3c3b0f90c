"""Tells the statement what the model cost."""

from datetime import datetime
from typing import Any

from django.db.models import Sum

from agent.models import Cycle
from fleet.models import Diagnosis
from fleet.rules.gate import Actor


def model_cost(since: datetime, until: datetime, **signal: Any) -> tuple[float, int]:
    cycles = Cycle.objects.filter(started_at__gte=since, started_at__lt=until)
    # The model's own diagnoses are counted in their cycles.
    asked = Diagnosis.objects.filter(actor=Actor.OPERATOR, created_at__gte=since, created_at__lt=until)
    dollars = sum(rows.aggregate(all=Sum("cost", default=0))["all"] for rows in (cycles, asked))
    return dollars, sum(rows.filter(cost=None, model_calls__gt=0).count() for rows in (cycles, asked))
