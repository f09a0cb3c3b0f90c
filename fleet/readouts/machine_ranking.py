"""Which machines are best and worst, for the console, the admin and the API."""

from collections import defaultdict
from datetime import datetime
from typing import Literal

from django.db.models import F, FloatField, OrderBy, Q, QuerySet, Sum
from django.db.models.functions import Cast, NullIf
from django.http import HttpResponse

from fleet.models import Machine, Note, Record
from fleet.operator.input_checks import checked
from fleet.readouts.spreadsheets import download
from fleet.rules.state import Stance

Order = Literal[
    "id", "cost_per_proof", "proofs", "errors", "error_rate", "dollars",
    "-id", "-cost_per_proof", "-proofs", "-errors", "-error_rate", "-dollars",
]  # fmt: skip
FIGURES = ("cost_per_proof", "proofs", "errors", "error_rate", "dollars")
SEARCH_LIMIT = 200


def ranked(order: Order, text: str, stance: str | None, now: datetime) -> QuerySet[Machine]:
    """A machine that lacks the figure comes last, in either direction. Raises Invalid for a bad search."""
    found = _matching(checked(text, SEARCH_LIMIT, "search", optional=True), stance, now)
    return with_figures(found).order_by(blanks_last(order), "id")


def blanks_last(order: str) -> OrderBy:
    return OrderBy(F(order.removeprefix("-")), descending=order.startswith("-"), nulls_last=True)


def with_figures(machines: QuerySet[Machine]) -> QuerySet[Machine]:
    """Adds FIGURES, over all of each machine's records."""
    proofs, errors, dollars = (Sum(f"records__{name}", default=0) for name in ("proofs", "errors", "dollars"))
    return machines.annotate(
        proofs=proofs,
        errors=errors,
        dollars=dollars,
        cost_per_proof=dollars / NullIf(Cast(proofs, FloatField()), 0.0),
        error_rate=Cast(errors, FloatField()) / NullIf(Cast(proofs + errors, FloatField()), 0.0),
    )


def with_stance(machines: QuerySet[Machine], stance: str | None, now: datetime) -> QuerySet[Machine]:
    """A stance that has expired counts as neutral. Anything but a stance's name leaves out no machine."""
    if stance == Stance.NEUTRAL:
        return machines.filter(Q(stance=stance) | Q(stance_expires_at__lte=now))
    return machines.filter(stance=stance).exclude(stance_expires_at__lte=now) if stance in list(Stance) else machines


def as_csv(machines: QuerySet[Machine], now: datetime) -> HttpResponse:
    """`machines` must have their figures."""
    gpus = defaultdict(list)
    for key, count, name in Record.objects.order_by("id").values_list("machine", "num_gpus", "gpu_name"):
        gpus[key].append(f"{count}x {name}")
    table = (
        [
            *(each.id, *(getattr(each, name) for name in FIGURES), ", ".join(gpus[each.id])),
            *(each.location, each.stance_at(now), each.stance_reason),
        ]
        for each in machines.iterator()
    )
    columns = ["machine_id", *FIGURES, "gpus", "location", "stance", "stance_reason"]
    return download("machines", columns, table, decimals=12)


def _matching(text: str, stance: str | None, now: datetime) -> QuerySet[Machine]:
    found = Machine.objects.all()
    for word in text.replace("_", " ").split():
        found = found.filter(
            Q(id__startswith=word.removeprefix("#"))
            | Q(location__icontains=word)
            | Q(stance_reason__icontains=word)
            | Q(id__in=Record.objects.filter(gpu_name__icontains=word).values("machine"))
            | Q(id__in=Note.objects.in_force(now).filter(text__icontains=word).values("machine"))
        )
    return with_stance(found, stance, now)
