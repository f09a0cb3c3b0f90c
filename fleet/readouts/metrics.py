"""Figures for Prometheus, read from our own tables at each scrape, so that every process gives the same."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from django.db.models import Count, Sum
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from curio.types import ATTO
from fleet import snapshot
from fleet.gate import halts
from fleet.models import Action, Alert, Instance, Notice, Status
from fleet.readouts import costs, layout, sales
from fleet.rules.concerns import Severity
from fleet.rules.demand import DemandState
from fleet.rules.lifecycle import ENDED, Phase
from fleet.rules.limits import Commitment
from fleet.rules.plan.planner import plan


class FleetMetrics(Collector):
    def __init__(self, now: datetime) -> None:
        self.now = now

    def collect(self) -> Iterator[Metric]:
        state, status = snapshot.load(self.now), Status.get()
        policy, demand, planned = state.policy, state.demand, plan(state)
        totals = Instance.objects.ours().aggregate(proofs=Sum("proofs", default=0), dollars=Sum("dollars", default=0))
        failing = Notice.objects.filter(due_at__isnull=False, failures__gt=0)
        halt = halts.standing(self.now)
        for name, meaning, value in (
            ("paused", "1 while automatic actions are paused.", policy.paused),
            ("halted", "1 during a halt.", halt.halt is not None),
            (
                "halt_billing_instances",
                "In a halt, those whose GPUs may still bill.",
                len(halt.billing) if halt.halt else 0,
            ),
            ("demand_proofs_per_hour", "Arrivals over the last hour.", demand.rate_1h),
            ("waiting_proofs", "Proofs with no live owner.", demand.waiting),
            ("live_proofs_per_hour", "Capacity of healthy live workers.", planned.live_rate),
            ("coming_proofs_per_hour", "Capacity that is booting or being mended.", planned.coming_rate),
            ("target_proofs_per_hour", "Capacity that the plan wants.", planned.want.rate),
            ("dollars_per_hour", "What the fleet bills now.", Commitment.of(state).dph),
            ("spent_24h_dollars", "Spend over the last 24 hours.", state.spent_24h),
            ("daily_budget_dollars", "The policy's daily_budget.", policy.daily_budget),
            ("credit_dollars", "Credit at Vast.ai. Absent until it is known.", state.credit),
            ("delivered_proofs", "All that our instances have proved.", totals["proofs"]),
            ("spent_dollars", "All that our instances have cost. Vast.ai's bills can correct it.", totals["dollars"]),
            ("all_in_cost_dollars", "Per proof over 24 hours, with boots and idle time.", costs.all_in(self.now)),
            *_sales(sales.overview(self.now)),
            ("held_instances", "Kept from working through no fault of theirs.", len(layout.all_held(state))),
            ("approvals_waiting", "Actions that wait for a click.", Action.waiting(self.now).count()),
            ("notices_failing", "Alerts whose delivery is being retried.", failing.count()),
            ("last_monitor_timestamp_seconds", "The last monitor pass, or 0.", _seconds(status.monitored_at)),
            ("last_cycle_timestamp_seconds", "The last completed cycle, or 0.", _seconds(status.cycled_at)),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"proofherd_{name}", meaning, value=float(value))
        phases = Counter(str(instance.phase) for instance in state.instances)
        alerts = dict(Alert.objects.needing_attention(self.now).values_list("severity").annotate(Count("id")))
        yield _split("mode", "1 for the present mode.", "mode", ("observe", "approve", "auto"), {policy.mode: 1})
        yield _split("demand_state", "1 for the present state.", "state", DemandState, {demand.state: 1})
        yield _split("instances", "Our present instances.", "phase", (p for p in Phase if p not in ENDED), phases)
        yield _split("alerts", "Open, and neither acknowledged nor snoozed.", "severity", Severity, alerts)
        hosts = layout.hosts(state)
        for name, meaning, figure in (
            ("host_alive", "1 while `nodes` runs there.", "alive"),
            ("host_nodes", "Its rentals that are not stopped.", "nodes"),
            ("host_room", "How many more nodes it can start.", "room"),
            ("links_up", "Its SSH links to rentals that are up.", "links_up"),
        ):
            by_host = {host.name: int(getattr(host, figure)) for host in hosts}
            yield _split(name, meaning, "host", by_host, by_host)


def _sales(found: sales.Selling | None) -> Iterator[tuple[str, str, float | None]]:
    if not found:
        return
    day = found.last_day
    for name, meaning, atto in (
        ("earned_24h_fil", "Paid by the proof market in the last 24 clock hours.", day.atto),
        ("unsettled_fil", "Paid to our wallets, and not yet settled on chain.", found.unsettled),
        ("ask_fil", "Our ask, per unit of work.", found.ask),
        ("break_even_ask_fil", "The ask that would have met the last day's all-in cost.", found.break_even_ask),
    ):
        yield name, meaning, atto and atto / ATTO
    yield "challenges_24h", "Unpaid jobs in those hours, which buy work slots.", day.challenges
    if found.fil_usd:
        yield "earned_24h_dollars", "Each payment at the fil_usd that it had.", day.usd
        yield "margin_24h_dollars", "Earned less spent, in the last 24 clock hours.", day.margin
        yield "margin_yesterday_dollars", "The same for the last whole UTC day.", found.yesterday.margin


def _split(name: str, meaning: str, label: str, keys: Iterable[str], values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"proofherd_{name}", meaning, labels=[label])
    for key in keys:
        family.add_metric([str(key)], values.get(key, 0))
    return family


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0
