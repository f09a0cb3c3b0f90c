"""Gathers the evidence on one instance, has it judged, and stores the verdict."""

import json
from collections.abc import Callable
from datetime import timedelta

from django.db.models import QuerySet

import vast
from fleet import snapshot
from fleet.clients import Outside
from fleet.models import Attempt, Diagnosis, Instance, LogLine
from fleet.operator import logs
from fleet.operator.input_checks import NAME_LIMIT
from fleet.readouts.layout import NODE_SOURCES
from fleet.rules import diagnosis as rules
from fleet.rules.concerns import Concern
from fleet.rules.diagnosis import Evidence, Quote
from fleet.rules.faults import RECENT
from fleet.rules.gate import Actor
from fleet.rules.health import Health, assess
from fleet.rules.lifecycle import Phase
from fleet.rules.state import FleetState, InstanceState, NodeState, Verdict
from fleet.sync import observe

REPEAT = timedelta(minutes=5)
STALL_WORKERS = 3
KEPT = timedelta(days=30)
REASON_LIMIT = 200
LOG_LINES, ERROR_LINES = 40, 4
# The limits are in bytes. A token takes at least one byte, so evidence in any script fits an 8k window.
LINE_BYTES, ERROR_BYTES, CUZK_BYTES, VAST_LOG_BYTES, WORKER_LOG_BYTES = 200, 450, 500, 1000, 1600
NODE_LOG_BYTES = 600  # the node's share of WORKER_LOG_BYTES

# A judge may replace the rules' verdict, reason and name in the diagnosis with its own, and notes what it used.
Judge = Callable[[Evidence, Diagnosis], None]


class NotDiagnosable(LookupError):
    """The instance cannot be diagnosed, and the message says why."""


def diagnose(outside: Outside, vast_id: int, actor: Actor, author: str = "", judge: Judge | None = None) -> Diagnosis:
    """Diagnose the instance, or return a diagnosis that was just made. Raises NotDiagnosable."""
    observe.refresh(outside)
    if stored := just_made(outside, vast_id):
        return stored
    state = snapshot.load(outside.clock.now())
    instance = next((i for i in state.instances if i.id == vast_id), None)
    if not instance:
        raise NotDiagnosable(f"Instance {vast_id} is not one of ours, or is gone.")
    evidence = _gather(instance, state, assess(state), _vast_log(outside, vast_id))
    return _store(instance, state, evidence, Diagnosis(actor=actor, author=author[:NAME_LIMIT]), judge)


def just_made(outside: Outside, vast_id: int) -> Diagnosis | None:
    """A recent diagnosis to give again, unless the instance has since changed phase or been restarted."""
    present = Instance.objects.ours().present().filter(vast_id=vast_id).first()
    if not present:
        return None
    since = max(outside.clock.now() - REPEAT, present.phase_since)
    latest = present.diagnoses.filter(created_at__gte=since).first()
    return None if latest and present.remedied_at and present.remedied_at >= latest.created_at else latest


def explain_stall(stall: Concern, state: FleetState, health: Health) -> Concern:
    """Add the rules' diagnoses of a few workers to a stall, the faulty first. They are renewed each quarter-hour."""
    workers = [instance for instance in state.instances if instance.phase == Phase.WORKING]
    own = Diagnosis.objects.filter(actor=Actor.MONITOR).select_related("instance")
    found = list(own.filter(created_at__gt=state.now - rules.VALID_FOR).order_by("id"))
    if not found:
        own.filter(created_at__lt=state.now - KEPT).delete()
        unfetched = Quote("Vast.ai's log, which the monitor does not wait for", [])
        for worker in sorted(workers, key=lambda i: i.key not in health.faults)[:STALL_WORKERS]:
            evidence = _gather(worker, state, health, unfetched)
            found.append(_store(worker, state, evidence, Diagnosis(actor=Actor.MONITOR)))
    return stall._replace(text=" ".join([stall.text, *(f"Diagnosis of {row}. {row.reason}" for row in found)]))


def _store(
    instance: InstanceState, state: FleetState, evidence: Evidence, row: Diagnosis, judge: Judge | None = None
) -> Diagnosis:
    finding = evidence.finding
    row.instance_id, row.created_at, row.evidence = instance.key, state.now, evidence.text
    row.verdict, row.reason = finding.verdict, finding.reason
    row.finding = _line(f"{row.get_verdict_display()}: {finding.reason}", 2 * REASON_LIMIT)
    if judge:
        judge(evidence, row)
    row.reason, row.borne_out = _line(row.reason, REASON_LIMIT), finding.bears_out(Verdict(row.verdict))
    row.save()
    return row


def _gather(instance: InstanceState, state: FleetState, health: Health, vast_log: Quote) -> Evidence:
    row = Instance.objects.get(pk=instance.key)
    failed = Attempt.objects.filter(instance=row, ok=False, at__gt=state.now - RECENT).order_by("-at")[:LOG_LINES]
    errors = list(dict.fromkeys(f"({attempt.blame or 'no blame'}) {attempt.error}" for attempt in failed))
    quotes = [
        _quote("Vast.ai's status", [f"{row.shown.status} (intended: {row.shown.intended}) {row.shown.message}"]),
        _quote("The problem that its supervisor reports", [row.report.problem]),
        _quote("cuzk's status", [json.dumps(row.cuzk) if row.cuzk else ""], CUZK_BYTES, CUZK_BYTES),
        _quote("Its latest errors in Curio, each with its blame", errors[:ERROR_LINES][::-1], ERROR_BYTES),
        *_logs(row, instance.node),
        vast_log,
    ]
    return Evidence(rules.facts(instance, state, health), quotes, rules.judge(instance, state, health))


def _logs(row: Instance, node: NodeState | None) -> list[Quote]:
    """A node logs far more than its rental does, so each of the two logs has its own share of the room."""
    if not node:
        return [_quote("The end of its worker's log", _tail(row.log.all()), WORKER_LOG_BYTES)]
    trouble = _quote("The trouble that our host has with its link or node", [node.trouble])
    room = WORKER_LOG_BYTES - NODE_LOG_BYTES - len("".join(trouble.lines).encode())
    return [
        trouble,
        _quote("The end of its node's and link's log", _tail(row.log.filter(source__in=NODE_SOURCES)), NODE_LOG_BYTES),
        _quote("The end of the rental's log", _tail(row.log.exclude(source__in=NODE_SOURCES)), room),
    ]


def _tail(lines: QuerySet[LogLine]) -> list[str]:
    return [f"{line.source}: {line.text}" for line in lines.order_by("-id")[:LOG_LINES]][::-1]


def _vast_log(outside: Outside, vast_id: int) -> Quote:
    try:
        text = outside.vast.logs(vast_id, tail=LOG_LINES)
    except vast.VastError as error:
        return _quote("Vast.ai's log could not be fetched", [str(error)])
    # The log is scrubbed as a whole, since a secret may span lines.
    return _quote("The end of Vast.ai's log", logs.clean(text, 2 * len(text)).splitlines(), VAST_LOG_BYTES)


def _quote(title: str, lines: list[str], room: int = LINE_BYTES, width: int = LINE_BYTES) -> Quote:
    """The last lines that fit."""
    kept: list[str] = []
    for text in reversed(lines[-LOG_LINES:]):
        line = _line(text, width).encode()[:width].decode(errors="ignore")
        if (room := room - len(line.encode())) < 0:
            break
        if line:
            kept.insert(0, line)
    return Quote(title, kept)


def _line(text: str, limit: int) -> str:
    return "".join(filter(str.isprintable, " ".join(logs.clean(text, 4 * limit).split())))[:limit]
