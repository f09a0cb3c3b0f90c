"""fleet-performance.md: about 100 lines at any fleet size, read by the model and by people.

Every line starts with our own words and passes through `one_line`, so no stranger's text can forge a heading.
"""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings

from agent.models import Memory
from agent.text import one_line
from fleet import reports
from fleet.models import Action, Alert, Instance, Summary
from fleet.reports import InstancePerf, MachinePerf
from fleet.rules.concerns import Severity
from fleet.rules.limits import Commitment
from fleet.rules.planner import Plan
from fleet.rules.state import FleetState
from fleet.rules.words import counted, per_thousand, span

logger = logging.getLogger(__name__)

FILE_NAME = "fleet-performance.md"
KEEP_UNUSED = timedelta(days=1)
AGENT_SOURCE = "agent"  # of alerts that the model raised
# The most lines for each list.
ALERTS, STEPS, INSTANCES, MACHINES, GPUS, ACTIONS = 5, 10, 20, 5, 5, 5
NAME_LIMIT = 40
# With fewer proofs, a machine's cost per proof is mostly its boot.
TRIED_PROOFS = 100


def write(state: FleetState, plan: Plan) -> Summary:
    text, latest = render(state, plan), Summary.objects.first()
    if not latest or latest.text != text:
        latest = Summary.objects.create(text=text, created_at=state.now)
    Summary.objects.filter(created_at__lt=state.now - KEEP_UNUSED, action=None).exclude(pk=latest.pk).delete()
    draft = settings.HOME / f".{FILE_NAME}.{os.getpid()}"
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(settings.HOME / FILE_NAME)
    except OSError as error:  # The fleet still needs its cycle.
        logger.error("Cannot write %s: %s", FILE_NAME, error)
        draft.unlink(missing_ok=True)
    return latest


def render(state: FleetState, plan: Plan, *, compact: bool = False) -> str:
    machines = reports.machines(state)
    best, worst = _best_and_worst(machines)
    unlisted = len(machines) - len(best) - len(worst)
    sections = {
        "Demand, capacity and spend": _overview(state, plan),
        "Alerts": _alerts(),
        "Plan": _plan(plan),
        "Instances": _instances(state),
        "Best machines": [machine_line(machine) for machine in best],
        "Worst machines": [machine_line(machine) for machine in worst],
        "GPU models": _gpus(machines),
        "Latest actions": [f"At {a.updated_at:%d %b %H:%M}, {action_line(a)}" for a in Action.objects.all()[:ACTIONS]],
        "The agent's own words (not the operator's)": [f"“{line}”" for line in Memory.get().section.splitlines()],
    }
    if unlisted:
        sections["Worst machines"].append(f"Left out: {counted(unlisted, 'more machine record')}, of neither kind.")
    lines = [f"# Fleet performance, {state.now:%Y-%m-%d %H:%M} UTC"]
    for heading, items in sections.items():
        lines += ["", f"## {heading}", *(f"- {one_line(item)}" for item in items or ["None."])]
    return "\n".join(lines) + "\n"


def machine_line(machine: MachinePerf) -> str:
    return (
        f"Machine {machine.machine_id} ({gpu(machine.num_gpus, machine.gpu_name)}): {_yield(machine)}, "
        f"{machine.rate:.0f} proofs/h, {counted(machine.failed_boots, 'failed boot')}, crashed {machine.crashes}×, "
        f"${machine.dollars:,.2f} spent, stance {machine.stance}"
    )


def action_line(action: Action) -> str:
    rule = f" by rule {action.rule}" if action.rule else ""
    why = (action.verdict if action.outcome == "refused" else "") or action.reason
    return f"{action}, asked by the {action.actor}: {action.outcome}{rule}. {action.result} {why}"


def gpu(count: int, name: str) -> str:
    return f"{count}× {one_line(name, NAME_LIMIT)}"


def _first(lines: Sequence[str], most: int, noun: str, about: str = "") -> list[str]:
    rest = len(lines) - most
    return [*lines[:most], f"Left out: {counted(rest, f'more {noun}')}{about}."] if rest > 0 else list(lines)


def _yield(perf: InstancePerf | MachinePerf) -> str:
    cost = "" if perf.cost_per_proof is None else f", {per_thousand(perf.cost_per_proof)}"
    return f"{counted(perf.proofs, 'proof')}, {counted(perf.errors, 'error')}{cost}"


def _overview(state: FleetState, plan: Plan) -> list[str]:
    demand, policy = state.demand, state.policy
    foreign = Instance.objects.present().filter(ours=False).count()
    flow = (
        f"Flow: {demand.rate_15m:.0f} proofs/h arrived over 15 minutes, {demand.rate_1h:.0f} over an hour; "
        f"{demand.done_1h} done in that hour; {demand.waiting} waiting, {demand.running} running."
    )
    return [
        f"Mode: {policy.mode}{', paused' if policy.paused else ''}. "
        f"Sizing: {policy.sizing}, with target_rate {policy.target_rate:g} proofs/h.",
        f"Demand is {demand.state}. {demand.reason}",
        "Flow: not known." if demand.state == "unknown" else flow,
        f"Capacity: {plan.live_rate:.0f} proofs/h live ({state.other_rate:.0f} from workers that are not ours), "
        f"{plan.coming_rate:.0f} booting or being mended, {plan.want.rate:.0f} wanted.",
        f"Spend: ${Commitment.of(state.instances).dph:,.2f}/h of ${policy.max_dph:,.2f}; ${state.spent_24h:,.2f} in 24 "
        f"hours of ${policy.daily_budget:,.2f}; {len(state.instances)} of {policy.max_instances} instances"
        + (f"; {foreign} more on the account are not ours." if foreign else "."),
    ]


def _alerts() -> list[str]:
    def order(alert: Alert) -> tuple[bool, int]:
        return alert.source == AGENT_SOURCE, -list(Severity).index(Severity(alert.severity))

    lines = [
        f"{alert.severity.capitalize()}{', in the words of the agent' * (alert.source == AGENT_SOURCE)}: {alert.text}"
        for alert in sorted(Alert.objects.open(), key=order)
    ]
    return _first(lines, ALERTS, "alert")


def _plan(plan: Plan) -> list[str]:
    steps = sorted(plan.steps, key=lambda step: step.urgent)
    lines = [f"{s.kind.capitalize()} {s.target}{' (left to the monitor)' * s.urgent}: {s.reason}" for s in steps]
    rest = ", ".join(f"{count} to {kind}" for kind, count in Counter(step.kind for step in steps[STEPS:]).items())
    obstacle = [f"It stops short: {plan.obstacle.rstrip('.')}."] if plan.obstacle else []
    return _first(lines, STEPS, "step", f" ({rest})") + obstacle or [f"Nothing to do. {plan.want.why}."]


def _instances(state: FleetState) -> list[str]:
    """Those in trouble come first, then the dearest per proof."""
    ranked = sorted(reports.instances(state), key=lambda i: (not i.fault, -i.dph / i.rate))
    lines = [
        f"Instance {i.instance_id or '(no id yet)'} on machine {i.machine_id} ({gpu(i.num_gpus, i.gpu_name)}): "
        f"{i.phase}{', pinned' * i.pinned}, ${i.dph:.2f}/h, {span(timedelta(hours=i.age_hours))} old, "
        f"{i.rate:.0f} proofs/h, {_yield(i)}{f'. It {i.fault}' if i.fault else ''}"
        for i in ranked
    ]
    rest = ranked[INSTANCES:]
    about = (
        f", {sum(bool(i.fault) for i in rest)} with a fault, at ${sum(i.dph for i in rest):,.2f}/h in all, "
        f"with {counted(sum(i.proofs for i in rest), 'proof')}"
    )
    return _first(lines, INSTANCES, "instance", about)


def _best_and_worst(machines: list[MachinePerf]) -> tuple[list[MachinePerf], list[MachinePerf]]:
    def mishaps(machine: MachinePerf) -> int:
        return machine.errors + machine.failed_boots + machine.crashes

    def cost(machine: MachinePerf) -> float:
        return machine.dollars / max(machine.proofs, 1)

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
        cost = f", {per_thousand(sum(m.dollars for m in group) / proofs)}" if proofs else ""
        lines.append(
            f"{gpu(*kind)}: {counted(len(group), 'machine')}, {counted(proofs, 'proof')}{speed}, "
            f"{counted(sum(m.errors for m in group), 'error')}{cost}"
        )
    return _first(lines, GPUS, "GPU model")
