"""Writes fleet-performance.md, which the model and people read. It has about 100 lines at any fleet size.

Every line starts with our own words and passes through `one_line`, so no stranger's text can forge a heading.
"""

import logging
import math
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from django.conf import settings

from agent import situation
from agent.knowledge import remarks, store
from agent.models import Memory
from agent.text import LINE_LIMIT, one_line
from fleet.models import Action, Alert, Instance, Summary
from fleet.readouts import costs, layout, performance, sales
from fleet.readouts.performance import InstancePerf, MachinePerf
from fleet.rules.concerns import Severity
from fleet.rules.limits import Commitment
from fleet.rules.plan.planner import Plan
from fleet.rules.state import FleetState, HaltState
from fleet.rules.steps import Step
from fleet.rules.words import counted, per_thousand, span
from fleet.templatetags import figures

logger = logging.getLogger(__name__)

FILE_NAME = "fleet-performance.md"
KEEP_UNUSED = timedelta(days=1)
AGENT_SOURCE = "agent"  # the source of the alerts that the model raises
# The most lines that each list may have.
ALERTS, STEPS, INSTANCES, MACHINES, GPUS, ACTIONS, NOTES, LESSONS = 5, 10, 20, 5, 5, 5, 12, 8
MOST_LINES, LESSON_LIMIT = 110, 300
# Each list is cut to these shares of its most lines, one after another, until the summary fits.
SHARES, COMPACT_SHARE = (1, 0.8, 0.6, 0.4, 0.2, 0.05), 0.4
NAME_LIMIT = 40
# With fewer proofs, a machine's cost per proof is mostly its boot.
TRIED_PROOFS = 100


def write(state: FleetState, plan: Plan) -> Summary:
    store.keep_up(state.now)
    text, latest = render(state, plan), Summary.objects.first()
    if not latest or latest.text != text:
        latest = Summary.objects.create(text=text, created_at=state.now)
    Summary.objects.filter(created_at__lt=state.now - KEEP_UNUSED, action=None).exclude(pk=latest.pk).delete()
    draft = settings.HOME / f".{FILE_NAME}.{os.getpid()}.{threading.get_ident()}"
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(settings.HOME / FILE_NAME)
    except OSError as error:  # The cycle must go on even if the file cannot be written.
        logger.error("Cannot write %s: %s", FILE_NAME, error)
        draft.unlink(missing_ok=True)
    return latest


def render(state: FleetState, plan: Plan, *, compact: bool = False, fits: Callable[[str], bool] = bool) -> str:
    """Shorten every list but the directives until the summary fits. With `compact`, the lists start short."""
    machines = performance.machines(state)
    best, worst = _best_and_worst(machines)
    instances = sorted(performance.instances(state), key=lambda i: (not i.fault, not i.held, -i.running_cost))
    planned = [step.offer.machine_id for step in plan.steps if step.offer]
    near = [*(i.config.machine_id for i in state.instances), *planned, *(m.machine_id for m in best + worst)]
    margins = sales.margins("machine", [m.machine_id for m in best + worst], state.now)
    noted = remarks.Noted(near, state.now)
    directives, lessons = remarks.directive_lines(state.now), store.lessons(state.now)
    overview, alerts, gpus = _safe(_overview(state, plan)), _safe(_alerts(state.now)), _safe(_gpus(machines))
    overview += _safe(situation.lines(state))
    actions = _safe(f"At {a.updated_at:%d %b %H:%M}, {action_line(a)}" for a in Action.objects.all()[:ACTIONS])
    own = [remarks.quoted(line, LINE_LIMIT - 2) for line in Memory.get().section.splitlines()]
    at_rest, waiting = one_line(situation.at_rest(state, plan)), _safe(situation.waiting_on_operator(state))

    def draft(share: float) -> list[str]:
        def most(full: int) -> int:
            return math.ceil(full * share)

        good, bad = (_safe(machine_line(m, margins) for m in group[: most(MACHINES)]) for group in (best, worst))
        unlisted = len(machines) - len(good) - len(bad)
        learned = [remarks.entry_line(entry, LESSON_LIMIT) for entry in lessons]
        sections = {
            "## Demand, capacity and spend": overview,
            "## Operator Directives & Knowledge": directives,
            "### Learned by the agent (not the operator's)": _first(learned, most(LESSONS), "lesson"),
            "## Alerts": _first(alerts, most(ALERTS), "alert"),
            "## Plan": (_plan(plan, most(STEPS), noted, 1 if compact else remarks.BESIDE) or [at_rest]) + waiting,
            "## Instances": _safe(_instances(instances, most(INSTANCES))),
            "## Machine notes": noted.lines(most(NOTES)),
            "## Best machines": good,
            "## Worst machines": bad + [f"Left out: {counted(unlisted, 'more machine record')}."] * bool(unlisted),
            "## GPU models": _first(gpus, most(GPUS), "GPU model"),
            "## Latest actions": actions[: most(ACTIONS)],
            "## The agent's own words (not the operator's)": own,
        }
        lines = [f"# Fleet performance, {state.now:%Y-%m-%d %H:%M} UTC, a {state.now:%A}"]
        for heading, items in sections.items():
            if items or not compact:
                lines += ["", heading, *(f"- {item}" for item in items or ["None."])]
        return lines

    for share in SHARES[SHARES.index(COMPACT_SHARE) if compact else 0 :]:
        text = "\n".join(draft(share)) + "\n"
        if text.count("\n") <= MOST_LINES and fits(text):
            break
    return text


def shown_offers(plan: Plan, text: str) -> set[int]:
    """The ids of the plan's offers that this summary had room to show."""
    return {step.offer.id for step in plan.steps if step.offer and f"\n- {_heading(step)}" in text}


def _heading(step: Step) -> str:
    return f"{step.kind.capitalize()} {step.target}{' (left to the monitor)' * step.urgent}:"


def _safe(lines: Iterable[str]) -> list[str]:
    return [one_line(line) for line in lines]


def machine_line(machine: MachinePerf, margins: Mapping[int | None, float]) -> str:
    margin = margins.get(machine.machine_id)
    estimate = "" if margin is None else f", estimated margin {figures.signed(margin)}"
    return (
        f"Machine {machine.machine_id} ({gpu(machine.num_gpus, machine.gpu_name)}): {_yield(machine)}, "
        f"{machine.rate:.0f} proofs/h, {counted(machine.failed_boots, 'failed boot')}, crashed {machine.crashes}×, "
        f"${machine.dollars:,.2f} spent{estimate}, stance {machine.stance}"
    )


def action_line(action: Action) -> str:
    rule = f" by rule {action.rule}" if action.rule else ""
    why = (action.verdict if action.ending == "refused" else "") or action.reason
    return f"{action}, asked by the {action.actor}: {action.ending}{rule}. {action.result} {why}"


def gpu(count: int, name: str) -> str:
    return f"{count}× {one_line(name, NAME_LIMIT)}"


def _first(lines: Sequence[str], most: int, noun: str, about: str = "") -> list[str]:
    rest = len(lines) - most
    return [*lines[:most], f"Left out: {counted(rest, f'more {noun}')}{about}."] if rest > 0 else list(lines)


def _yield(perf: InstancePerf | MachinePerf) -> str:
    cost = f", running cost {figures.per_thousand(perf.running_cost)} per 1,000" if perf.running_cost else ""
    return f"{counted(perf.proofs, 'proof')}, {counted(perf.errors, 'error')}{situation.besides([perf])}{cost}"


def _overview(state: FleetState, plan: Plan) -> list[str]:
    demand, policy = state.demand, state.policy
    foreign = Instance.objects.present().filter(ours=False).count()
    flow = (
        f"Flow: {demand.rate_15m:.0f} proofs/h arrived over 15 minutes, {demand.rate_1h:.0f} over an hour; "
        f"{demand.done_1h} done in that hour; {demand.waiting} waiting, {demand.running} running."
    )
    return [
        *([_halted(state.halt)] if state.halt else _held(state)),
        f"Mode: {policy.mode}{', paused' if policy.paused else ''}. "
        f"Sizing: {policy.sizing}, with target_rate {policy.target_rate:g} proofs/h.",
        f"Demand is {demand.state}. {demand.reason}",
        "Flow: not known." if demand.state == "unknown" else flow,
        f"Capacity: {plan.live_rate:.0f} proofs/h live ({state.other_rate:.0f} from workers that are not ours), "
        f"{plan.coming_rate:.0f} booting or being mended, {plan.want.rate:.0f} wanted.",
        f"Spend: ${Commitment.of(state).dph:,.2f}/h of ${policy.max_dph:,.2f}; ${state.spent_24h:,.2f} in 24 "
        f"hours of ${policy.daily_budget:,.2f}; {len(state.instances)} of {policy.max_instances} instances"
        + (f"; {foreign} more on the account are not ours." if foreign else ".")
        + (f" All-in cost: {per_thousand(all_in)}." if (all_in := costs.all_in(state.now)) else ""),
        *([_sales(selling)] if (selling := sales.overview(state.now)) else []),
    ]


def _sales(selling: sales.Selling) -> str:
    day, fil = selling.last_day, figures.fil
    slots = f", and {counted(day.challenges, 'unpaid challenge')} buying slots" * bool(day.challenges)
    margin = f"; margin {figures.signed(day.margin)}" * bool(selling.fil_usd)
    even = f", break-even {fil(selling.break_even_ask)}" * bool(selling.break_even_ask)
    return f"Sales: {fil(day.atto)} in 24 hours{slots}{margin}. Ask {fil(selling.ask)}{even}."


def _halted(halt: HaltState) -> str:
    return (
        f"The fleet is halted, by {one_line(halt.author, NAME_LIMIT)}. Every instance is being, or has been, "
        f"{'destroyed' if halt.destroy else 'stopped'}. Nothing can be rented or started until the halt ends."
    )


def _held(state: FleetState) -> list[str]:
    """One line about the held instances. The cause comes last, so that cutting the line loses the least."""
    if not (held := list(layout.all_held(state).values())):
        return []
    first = min(held, key=lambda each: (each.stop_at is None, each.stop_at or each.since))
    stop = f"; the rules stop the first by {first.stop_at:%d %b %H:%M}" if first.stop_at else ""
    return [f"Held, with no machine at fault: {counted(len(held), 'instance')}{stop}. Cause: {first.why}."]


def _alerts(now: datetime) -> list[str]:
    def order(alert: Alert) -> tuple[bool, bool, int]:
        gravity = list(Severity).index(Severity(alert.severity))
        return not alert.needs_attention(now), alert.source == AGENT_SOURCE, -gravity

    def line(alert: Alert) -> str:
        handled = "" if alert.needs_attention(now) else ", acknowledged" if alert.acknowledged_at else ", snoozed"
        if alert.source == AGENT_SOURCE:
            return f"{alert.severity.capitalize()}{handled}, in the words of the agent: {alert.text}"
        return f"{alert.severity.capitalize()}{handled}: {alert.text}"

    return [line(alert) for alert in sorted(Alert.objects.open(), key=order)]


def _plan(plan: Plan, most: int, noted: remarks.Noted, notes_each: int) -> list[str]:
    steps = sorted(plan.steps, key=lambda step: step.urgent)
    lines = [
        one_line(f"{_heading(s)} {s.reason}")
        + (f" In {one_line(s.offer.location, NAME_LIMIT)}." if s.offer and s.offer.location else "")
        + (remarks.beside(noted.near[s.offer.machine_id], notes_each) if s.offer else "")
        for s in steps
    ]
    rest = ", ".join(f"{count} to {kind}" for kind, count in Counter(step.kind for step in steps[most:]).items())
    obstacle = _safe([f"It stops short: {plan.obstacle.rstrip('.')}."] if plan.obstacle else [])
    return _first(lines, most, "step", f" ({rest})") + obstacle


def _instances(ranked: list[InstancePerf], most: int) -> list[str]:
    """Instances in trouble come first, and then those that cost the most to run."""
    lines = [
        f"Instance {i.instance_id or '(no id yet)'} on machine {i.machine_id} ({gpu(i.num_gpus, i.gpu_name)}): "
        f"{i.phase}{', held' * bool(i.held)}{', pinned' * i.pinned}, ${i.dph:.2f}/h, "
        f"{span(timedelta(hours=i.age_hours))} old, {i.rate:.0f} proofs/h, {_yield(i)}"
        f"{f'. It {i.fault}' if i.fault else ''}"
        for i in ranked
    ]
    rest = ranked[most:]
    about = (
        f", {sum(bool(i.fault) for i in rest)} with a fault, at ${sum(i.dph for i in rest):,.2f}/h in all, "
        f"with {counted(sum(i.proofs for i in rest), 'proof')}"
    )
    return _first(lines, most, "instance", about)


def _best_and_worst(machines: list[MachinePerf]) -> tuple[list[MachinePerf], list[MachinePerf]]:
    def mishaps(machine: MachinePerf) -> int:
        return machine.errors + machine.failed_boots + machine.crashes

    def cost(machine: MachinePerf) -> float:
        return machine.dollars / max(machine.units, 1)

    sound = (m for m in machines if m.proofs > 10 * mishaps(m))
    best = sorted(sound, key=lambda m: (m.proofs < TRIED_PROOFS, cost(m)))[:MACHINES]
    judged = (m for m in machines if (mishaps(m) or m.proofs >= TRIED_PROOFS) and m not in best)
    return best, sorted(judged, key=cost, reverse=True)[:MACHINES]


def _gpus(machines: list[MachinePerf]) -> list[str]:
    kinds: dict[tuple[int, str], list[MachinePerf]] = defaultdict(list)
    for machine in machines:
        kinds[machine.num_gpus, machine.gpu_name].append(machine)
    lines = []
    for kind, group in sorted(kinds.items(), key=lambda item: -sum(m.proofs for m in item[1])):
        proofs, hours = sum(m.proofs for m in group), sum(m.busy_hours for m in group)
        speed = f", {proofs / hours:.0f} per busy hour" if hours else ""
        cost = f", all-in cost {per_thousand(sum(m.dollars for m in group) / proofs)}" if proofs else ""
        lines.append(
            f"{gpu(*kind)}: {counted(len(group), 'machine')}, {counted(proofs, 'proof')}{speed}, "
            f"{counted(sum(m.errors for m in group), 'error')}{situation.besides(group)}{cost}"
        )
    return lines
