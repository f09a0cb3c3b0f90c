"""Keeps one rental's link and node as its row asks, and writes back what they do."""

import subprocess
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from wsgiref.types import WSGIApplication

import vast
from fleet.models import Instance, Node, locked
from fleet.nodes.curio_node import CurioNode
from fleet.nodes.links import SshLink
from fleet.nodes.reports import Reports
from fleet.nodes.sentinel import Sentinel
from fleet.nodes.timing import Timing
from fleet.operator import logs
from fleet.rules.lifecycle import Phase
from fleet.rules.state import LONG_AGO, Link
from fleet.sync import worker_reports

TROUBLE_LIMIT = 300
ROW_LOST_AFTER = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Shared:
    """What a host's rentals have in common."""

    vast: Callable[[], vast.Client]
    site: WSGIApplication
    timing: Timing
    cuzk_port: int
    errands: Executor  # for calls to Vast.ai, which must hold up no other rental
    turn: Callable[[Instance], str]  # Why its node may not start now. An empty answer takes the turn.


class Rental:
    def __init__(self, instance: Instance, folder: Path, shared: Shared) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._shared, self._restarts, timing = shared, instance.restarts, shared.timing
        self._reports = Reports(shared.site, instance.token_hash or "")
        ports = {"cuzk_port": shared.cuzk_port, "report_port": instance.report_port, "our_port": self._reports.port}
        self.link = SshLink(folder, timing, **ports)
        self.curio = CurioNode(folder, timing, instance.curio_address or "", instance.label)
        self._sentinel = Sentinel(folder, timing.tick / 4, self._lose_cuzk)
        self._programs = (self.link.ssh, self.curio.run, self.curio.cli)
        self._attaching: Future[None] | None = None
        self._attach_at, self._attached = 0.0, False
        self._lost_at: float | None = None
        self._started_at = LONG_AGO
        self._key_trouble = self._node_trouble = ""

    def tend(self, node: Node, now: datetime, read_at: datetime | None) -> None:
        """`read_at` is when the monitor last read Curio."""
        instance = node.instance
        for program in self._programs:
            program.running()
            if text := program.output():
                logs.append(instance, program.name, text, now)
        self.link.look()
        if self.link.state != Link.UP and instance.shown.status == "running" and self._has_key(instance):
            self.link.dial(instance.shown.ssh_routes)
        self._tend_curio(node, now, read_at or now)
        # A cut ends ssh a moment after its connections, so one that is still there shows that cuzk went.
        if self._lost_at and time.monotonic() - self._lost_at > 2 * self._shared.timing.tick:
            if self.link.ssh.running() and self.link.ssh.started_at < self._lost_at:
                node.cuzk_failed_at = now
            self._lost_at = None
        trouble = self._node_trouble if self.link.state == Link.UP else self._key_trouble
        node.linked_at = now if (node.link == Link.UP) != (self.link.state == Link.UP) else node.linked_at
        node.link, node.answers, node.running = self.link.state, self._sentinel.answers, self.curio.up
        node.trouble = logs.clean(trouble, TROUBLE_LIMIT) if trouble else ""
        node.save()

    def close(self) -> bool:
        """Call until it is true. The node goes first, or the link's end would fail its proofs."""
        self.curio.stop()
        if not self.curio.run.running():
            self.link.hang_up()
        if any([program.running() for program in self._programs]):  # noqa: C419 (each must be reaped)
            return False
        self._sentinel.close()
        self._reports.close()
        return True

    def _lose_cuzk(self) -> None:
        self.curio.stop()
        self._lost_at = time.monotonic()

    def _has_key(self, instance: Instance) -> bool:
        timing = self._shared.timing
        if self._attaching and self._attaching.done():
            error, self._attaching = self._attaching.exception(), None
            # A key that is there already may be refused, so a dial is worth trying either way.
            self._attached, self._key_trouble = True, f"our SSH key is not attached: {error}" if error else ""
            self._attach_at = time.monotonic() + (timing.most_backoff if error else timing.attach)
        elif not self._attaching and time.monotonic() >= self._attach_at and (vast_id := instance.vast_id):
            try:
                key = self.link.public_key()
            except (OSError, subprocess.SubprocessError) as error:
                self._key_trouble, self._attach_at = (
                    f"no SSH key can be made: {error}",
                    time.monotonic() + timing.backoff,
                )
            else:
                self._attaching = self._shared.errands.submit(lambda: self._shared.vast().attach_key(vast_id, key))
        return self._attached and bool(instance.shown.ssh_routes)

    def _tend_curio(self, node: Node, now: datetime, read_at: datetime) -> None:
        instance, curio, timing = node.instance, self.curio, self._shared.timing
        # Curio deletes a silent node's row, and only a start makes a new one.
        heard_at = max(instance.heartbeat_at or LONG_AGO, self._started_at)
        lost_its_row = min(read_at, now) - heard_at > ROW_LOST_AFTER
        if instance.restarts > self._restarts or lost_its_row or not self._sentinel.answers:
            curio.stop()
        self._restarts = instance.restarts
        if curio.up:
            self._node_trouble *= curio.run.age < timing.steady
            self._tend_cordon(node, now)
            return
        self._node_trouble = curio.failure or self._node_trouble
        wanted = instance.phase in (Phase.BOOTING, Phase.WORKING) and instance.bench_passed and not instance.restraint
        if wanted and self._sentinel.answers and curio.run.may_start:
            if why := self._shared.turn(instance):
                self._node_trouble = curio.failure or why
            elif curio.start():
                self._started_at = now
                worker_reports.running(instance.pk, now)

    def _tend_cordon(self, node: Node, now: datetime) -> None:
        instance, curio = node.instance, self.curio
        wanted = instance.takes_no_task
        if wanted and not node.cordoned:
            node.cordoned = True  # Noted first: a cordon may take effect though its command fails.
            node.save()
        if not node.cordoned:
            return
        failed = curio.cli.code not in (None, 0)
        if failed and wanted and instance.restraint:
            curio.stop()
            return
        curio.cordon(wanted)
        if curio.cordoned == wanted and not (wanted and instance.cordoned_at):
            with locked():
                Instance.objects.filter(pk=instance.pk).update(cordoned_at=now if wanted else None)
            node.cordoned = wanted
