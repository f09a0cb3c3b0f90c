"""A machine's page: what it has delivered, and what we have decided about it."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import F, Sum
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from fleet import clock
from fleet.gate import previews
from fleet.machines import stances
from fleet.models import Action, Instance, Machine, Record, Sample, Spend, locked
from fleet.models.fields import choices
from fleet.money import ledger_totals
from fleet.operator import machine_ids
from fleet.operator.input_checks import LARGEST_ID, Refused
from fleet.readouts import costs, ranked_offers, sales, timeline
from fleet.rules.state import Stance
from fleet.sync.trends import Points
from fleet.views import asking, ends, stance_forms
from fleet.views.access import operator_required
from fleet.views.charts import Series, line_chart
from fleet.views.questions import Ask
from fleet.views.replies import reading
from fleet.views.stance_forms import Decided

RENTALS_SHOWN = 15
CHARTED, CHARTED_CONFIGS = timedelta(days=30), 4
LEAST_BUSY_HOURS = 0.25  # less says nothing of a rate


class StanceForm(forms.Form):
    stance = forms.ChoiceField(choices=choices(Stance))
    reason = forms.CharField(required=False, max_length=stances.REASON_LIMIT)
    until = ends.EndField(required=False)


@reading
def machine(request: HttpRequest, machine_id: int) -> HttpResponse:
    return _page(request, machine_id)


@operator_required
def stance(request: HttpRequest, machine_id: int) -> HttpResponse:
    try:
        asked, now = asking.cleaned(StanceForm(request.POST)), clock.now()
        end = asking.expiry(request, now) or asked["until"]
        with locked():
            row = _row(machine_id)
            typed = Decided.typed(row, asked["stance"], asked["reason"], end)
            stance_forms.check(request, row, typed)
            receipt = stance_forms.save(row, typed, request.user.get_username())
    except Refused as error:
        return _page(request, machine_id, str(error))
    except Ask as ask:
        return _page(request, machine_id, ask=ask)
    messages.success(request, receipt)
    return redirect("machine", machine_id)


def _row(machine_id: int) -> Machine:
    """A machine that we have only seen on offer has no row yet."""
    if not 0 < machine_id <= LARGEST_ID:
        raise Http404
    return Machine.objects.filter(id=machine_id).first() or Machine(id=machine_id)


def _page(request: HttpRequest, machine_id: int, error: str = "", ask: Ask | None = None) -> HttpResponse:
    now, row = clock.now(), _row(machine_id)
    records = list(Record.objects.filter(machine=machine_id).order_by("-proofs").defer("evidence"))
    best = ranked_offers.benchmarks(records)
    rentals = Paginator(Instance.objects.filter(machine=machine_id).defer("cuzk"), RENTALS_SHOWN)
    page = rentals.get_page(request.GET.get("page"))
    dollars = ledger_totals.parts_of(Spend.objects.filter(instance__machine=machine_id))
    current, state = row.stance_at(now), costs.beliefs(now)
    running, margins = costs.by_record(state, [machine_id]), sales.margins("instance", [each.pk for each in page], now)
    shares, fil_usd = sales.estimates("machine", [machine_id], now)
    context = {
        "machine": row,
        "stance": current,
        "expired": current != row.stance,
        "stances": list(Stance),
        "form": StanceForm(request.POST or None, initial=_shown(row, now)),
        "version": request.POST.get("version", row.stance_version),
        "ask": ask,
        "mistake": machine_ids.mistake(machine_id) if row._state.adding else None,
        "error": error,
        "blocking": previews.BLOCKING,
        "left_alone": row.avoid_until and row.avoid_until > now,
        "records": [(each, best[each.pk][0] if each.pk in best else None, running.get(each.pk)) for each in records],
        "share": shares.get(machine_id),
        "fil_usd": fil_usd,
        "rentals": [(each, costs.running(each, state), margins.get(each.pk)) for each in page],
        "blames": sum((Counter(record.failures) for record in records), Counter()).most_common(),
        "dollars": dollars.items(),
        "spent": sum(dollars.values()),
        "charts": _charts(records[:CHARTED_CONFIGS], best, now),
        "page": page,
        "events": timeline.events(list(rentals.page(1)), Action.objects.filter(machine_id=machine_id)),
    }
    return render(request, "market/machine.html", context, status=400 if error else 200)


def _shown(row: Machine, now: datetime) -> dict[str, Any]:
    """The form opens on the stored stance, unless that has expired."""
    if row.stance_expires_at and row.stance_expires_at <= now:
        return {"stance": Stance.NEUTRAL}
    return {"stance": row.stance, "reason": row.stance_reason, "until": row.stance_expires_at}


def _charts(records: list[Record], best: dict[int, tuple[float, datetime]], now: datetime) -> list[dict[str, Any]]:
    samples: dict[tuple[int, str], Points] = defaultdict(list)
    recent = Sample.objects.filter(record__in=records, at__range=(now - CHARTED, now)).order_by("at")
    for key, kind, at, value in recent.values_list("record", "kind", "at", "value"):
        samples[key, kind].append((at, value))
    delivered, charts = _delivered(records, now), []
    for record in records:
        name = f"{record.num_gpus}× {record.gpu_name}"
        rates, benchmarks = delivered[record.pk], samples[record.pk, Sample.Kind.BENCHMARK]
        trips = samples[record.pk, Sample.Kind.ROUND_TRIP]
        start = min((points[0][0] for points in (rates, benchmarks, trips) if points), default=now)
        if not benchmarks and record.pk in best:
            benchmarks = [(start, best[record.pk][0])]
        # A benchmark stands until the next one.
        ends = [*(at for at, _ in benchmarks[1:]), now]
        steps = [(when, value) for (at, value), end in zip(benchmarks, ends, strict=False) for when in (at, end)]
        lines = [Series("Delivered", rates), Series("Benchmark", steps, "muted", dashed=True)]
        charts += [
            line_chart(f"Proofs per busy hour, {name}", lines, start, now),
            line_chart(f"Latency in ms, {name}", [Series("Round trip", trips, "busy")], start, now),
        ]
    return charts


def _delivered(records: list[Record], now: datetime) -> dict[int, Points]:
    """By record. The ledger keeps busy time as its dollars, so the GPU's price turns it back into hours."""
    rows = Spend.objects.filter(
        instance__record__in=records, instance__dph__gt=F("instance__disk_dph"), hour__range=(now - CHARTED, now)
    )
    hours = Sum(F("busy") / (F("instance__dph") - F("instance__disk_dph")))
    found: dict[int, Points] = defaultdict(list)
    sums = rows.values_list("instance__record", "hour").annotate(Sum("proofs"), hours=hours).order_by("hour")
    for key, hour, proofs, busy in sums:
        if found[key] and hour - found[key][-1][0] > timedelta(hours=1):
            found[key].append((hour, None))
        found[key].append((hour, proofs / busy if busy >= LEAST_BUSY_HOURS else None))
    return found
