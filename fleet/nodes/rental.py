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
from fleet.models import Instance, Node, Status, locked
from fleet.nodes.curio_node import CurioNode
from fleet.nodes.links import SshLink
from fleet.nodes.reports import Reports
from fleet.nodes.sentinel import Sentinel
from fleet.nodes.timing import Timing
from fleet.operator import logs
from fleet.rules.lifecycle import Phase
from fleet.rules.policy import DEDICATED
from fleet.rules.state import LONG_AGO, Link
from fleet.sync import worker_reports

TROUBLE_LIMIT = 300
ROW_LOST_AFTER = timedelta(minutes=10)
# The time allowed to fetch the parameters that a changed layer needs: twice what Snap's take at 100 Mbit/s.
FETCH_LIMIT = timedelta(minutes=90)


@dataclass(frozen=True, slots=True)
class Shared:
    """What a host's rentals have in common."""

    vast: Callable[[], vast.Client]
    site: WSGIApplication
    timing: Timing
    login: str
    cuzk_port: int
    errands: Executor  # for calls to Vast.ai, which must hold up no other rental
    turn: Callable[[Instance], str]  # Returns why a node may not start now. An empty answer uses up the turn to start.


class Rental:
    def __init__(self, instance: Instance, folder: Path, shared: Shared) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._shared, self._restarts, timing = shared, instance.restarts, shared.timing
        self._reports = Reports(shared.site, instance.token_hash or "")
        ports = {"cuzk_port": shared.cuzk_port, "report_port": instance.report_port, "our_port": self._reports.port}
        self.link = SshLink(folder, timing, shared.login, **ports)
        self.curio = CurioNode(folder, timing, instance.curio_address or "", instance.label)
        self._sentinel = Sentinel(folder, timing.tick, self._lose_cuzk)
        self._programs = (self.link.ssh, self.curio.run, self.curio.cli)
        self._attaching: Future[None] | None = None
        self._attach_at = 0.0
        self._cuzk_failed = False
        self._started_at = LONG_AGO
        self._tended_at: datetime | None = None
        self._fetching_for = timedelta()  # how long its node has waited for parameters, with the link up
        self._key_trouble = self._node_failure = self._node_waits = ""

    def tend(self, node: Node, now: datetime, status: Status) -> None:
        instance = node.instance
        for program in self._programs:
            program.running()
            if text := program.output():
                logs.append(instance, program.name, text, now)
        self.link.look()
        if self.link.state != Link.UP and instance.shown.status == "running":
            self._reach(instance)
        self._tend_curio(node, now, status)
        self._tended_at = now
        if self._cuzk_failed:
            node.cuzk_failed_at, self._cuzk_failed = now, False
        of_node = "; ".join(filter(None, (self._node_waits, self._node_failure)))
        trouble = of_node if self.link.state == Link.UP else self._key_trouble
        node.linked_at = now if (node.link == Link.UP) != (self.link.state == Link.UP) else node.linked_at
        # A cuzk that never gets its parameters is as good as dead, which is the rental's fault and not ours.
        answers = self._sentinel.answers and self._fetching_for < FETCH_LIMIT
        node.link, node.answers, node.running = self.link.state, answers, self.curio.up
        node.trouble = logs.clean(trouble, TROUBLE_LIMIT) if trouble else ""
        node.save()

    def close(self) -> bool:
        """Shut down, and return whether that is done. The node ends before the link, or its proofs would fail."""
        self.curio.stop()
        if not self.curio.run.running():
            self.link.hang_up()
        if any([program.running() for program in self._programs]):  # noqa: C419 (each must be reaped)
            return False
        self.curio.close()
        self._sentinel.close()
        self._reports.close()
        return True

    def _lose_cuzk(self, since: float) -> None:
        """Stop the node, since cuzk is lost.

        This runs in the thread that saw the loss, because the keeper's thread may be waiting for the database.
        """
        relay, settle = self.curio.relay, self._shared.timing.settle
        if relay:
            relay.lost = True
        # A cut link ends ssh a moment after its connections. So if ssh is still running, cuzk itself failed.
        if self.link.ssh.outlasts(since, settle):
            self._cuzk_failed = True
            # Let these attempts fail, so that they count against the machine, or against a task that kills every cuzk.
            if relay:
                relay.fail_calls()
                time.sleep(settle)
        if relay is self.curio.relay:
            self.curio.stop()

    def _reach(self, instance: Instance) -> None:
        """Attach our key, and dial without waiting for Vast.ai's answer, since the key may be there already."""
        try:
            key = self.link.public_key()
        except (OSError, subprocess.SubprocessError) as error:
            self._key_trouble = f"no SSH key can be made: {error}"
            return
        timing = self._shared.timing
        if self._attaching and self._attaching.done():
            refusal, self._attaching = self._attaching.exception(), None
            self._key_trouble = f"our SSH key is not attached: {refusal}" if refusal else ""
            self._attach_at = time.monotonic() + (timing.most_backoff if refusal else timing.attach)
        elif not self._attaching and time.monotonic() >= self._attach_at and (vast_id := instance.vast_id):
            self._attaching = self._shared.errands.submit(lambda: self._shared.vast().attach_key(vast_id, key))
        if instance.shown.ssh_routes:
            self.link.dial(instance.shown.ssh_routes)

    def _tend_curio(self, node: Node, now: datetime, status: Status) -> None:
        instance, curio, timing = node.instance, self.curio, self._shared.timing
        # Curio deletes a silent node's row, and only a start makes a new one.
        heard_at = max(instance.heartbeat_at or LONG_AGO, self._started_at)
        lost_its_row = min(status.read_at or now, now) - heard_at > ROW_LOST_AFTER
        if instance.restarts > self._restarts or lost_its_row or not self._sentinel.answers:
            curio.stop()
        self._restarts = instance.restarts
        if curio.up:
            self._node_failure *= curio.run.age < timing.steady
            self._tend_cordon(node, now)
            return
        self._node_failure, self._node_waits = curio.failure or self._node_failure, ""
        wanted = instance.phase in (Phase.BOOTING, Phase.WORKING) and instance.bench_passed and not instance.restraint
        held, needed = instance.report.params, status.cluster.params(DEDICATED)
        lacking = [name for name in needed if wanted and held is not None and name not in held]
        passed = (now - (self._tended_at or now)) * (self.link.state == Link.UP)
        self._fetching_for = self._fetching_for + passed if lacking else timedelta()
        if lacking:
            self._node_waits = f"its node waits for it to fetch the parameters of {lacking[0]}"
        elif wanted and self._sentinel.answers and curio.run.may_start:
            if curio.is_left_over():
                self._node_waits = "its node waits for its last run to end"
            elif why := self._shared.turn(instance):
                self._node_waits = why
            else:
                curio.start(self._lose_cuzk)
                self._started_at = now
                worker_reports.running(instance.pk, now)

    def _tend_cordon(self, node: Node, now: datetime) -> None:
        instance, curio = node.instance, self.curio
        wanted = instance.takes_no_task
        if wanted and not node.cordoned:
            node.cordoned = True  # Store this first: a cordon may take effect though its command fails.
            node.save()
        if not node.cordoned:
            return
        if curio.cordon_failed and instance.restraint:
            curio.stop()
            return
        curio.cordon(wanted)
        if curio.cordoned == wanted and not (wanted and instance.cordoned_at):
            with locked():
                Instance.objects.filter(pk=instance.pk).update(cordoned_at=now if wanted else None)
            node.cordoned = wanted
