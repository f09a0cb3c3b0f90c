"""The loop of `proofherd nodes`. One runs on each host, and serves the rentals that belong to it."""

import fcntl
import logging
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from typing import IO
from wsgiref.types import WSGIApplication

from django.db import Error, connection

from fleet import clients, clock
from fleet.models import Instance, Node, NodeHost, Status, current_policy
from fleet.nodes import host
from fleet.nodes.rental import Rental, Shared
from fleet.nodes.timing import Timing
from fleet.operator import logs
from fleet.rules.lifecycle import ENDED, Phase
from fleet.rules.policy import DEDICATED
from fleet.rules.state import Link

logger = logging.getLogger(__name__)

CUZK_PORT = 9820
SERVED = (Phase.BOOTING, Phase.WORKING, Phase.DRAINING)
AT_REST = {"link": Link.DOWN, "answers": False, "running": False}
# The monitor guards the cluster's storage index, so no node starts unless it has looked lately.
GUARDED_FOR = timedelta(minutes=30)
KEPT_IF_LOST = timedelta(days=1)  # An instance that was only thought gone needs its keys again.
CHECK_EVERY_BEATS = 6


class Keeper:
    """Keeps this host's links and nodes running.

    With `yields`, it works only while the dedicated layout is in use and `nodes` runs on no other host.
    """

    def __init__(
        self,
        site: WSGIApplication,
        *,
        yields: bool = False,
        timing: Timing | None = None,
        login: str = "root",
        cuzk_port: int = CUZK_PORT,
    ) -> None:
        self._yields, self._timing, self._errands = yields, timing or Timing(), ThreadPoolExecutor(1)
        self._shared = Shared(
            lambda: clients.connect_without_curio().vast,
            site,
            self._timing,
            login,
            cuzk_port,
            self._errands,
            self._turn,
        )
        self.rentals: dict[int, Rental] = {}
        self._closing: set[int] = set()
        self._lock: IO[str] | None = None
        self._row: NodeHost | None = None
        self._status = Status()
        self._beats, self._beat_at, self._turn_at = 0, 0.0, 0.0
        self._complained_at: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        """Tick until `stop` is set. Errors are only logged, so links and nodes outlast an outage of our database."""
        try:
            while not stop.is_set():
                try:
                    self.tick()
                except Exception as error:
                    self._complain(f"The nodes cannot be kept: {type(error).__name__}: {error}")
                    connection.close()
                stop.wait(self._timing.tick)
        finally:
            self._end()

    def tick(self) -> None:
        now = clock.now()
        if time.monotonic() >= self._beat_at:
            if self._yields and self._row and not self.rentals and not self._is_needed(now):
                self._step_down()
            if not (self._row or self._begin(now)):
                self._beat_at = time.monotonic() + self._timing.beat / 4
                return
            self._beat(now)
        if not self._row:
            return
        self._status = status = Status.get()
        served = Node.objects.filter(host=self._row, instance__phase__in=SERVED, instance__ours=True)
        nodes = {node.pk: node for node in served.select_related("instance").defer("instance__cuzk")}
        self._closing |= self.rentals.keys() - nodes.keys()
        for key in list(self._closing):
            if self.rentals[key].close():
                del self.rentals[key]
                self._closing.remove(key)
                Node.objects.filter(pk=key).update(**AT_REST)
        for key in nodes.keys() - self._closing:
            instance = nodes[key].instance
            try:
                if key not in self.rentals:
                    self.rentals[key] = Rental(instance, host.folder() / instance.label, self._shared)
                self.rentals[key].tend(nodes[key], now, status)
            except OSError as error:
                self._complain(f"The node of {instance} cannot be kept: {error}")
                Node.objects.filter(pk=key).update(trouble=logs.clean(f"our host fails it: {error}", 300))

    def _begin(self, now: datetime) -> bool:
        if self._yields and not self._is_needed(now):
            return False
        self._lock = self._lock or (host.folder() / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._complain("Another `nodes` runs with this home. This one waits, and takes over when that ends.")
            return False
        name = host.name()
        Node.objects.filter(host=name).update(**AT_REST, trouble="")
        self._row = NodeHost(name=name, started_at=now)
        logger.info("Keeping the dedicated layout's nodes, as host %s.", name)
        return True

    def _step_down(self) -> None:
        """Stop acting as a host, or a brief absence of `nodes` elsewhere would bring rentals here for good."""
        assert self._lock
        NodeHost.objects.filter(name=host.name()).update(seen_at=None)
        self._lock.close()
        self._row, self._lock, self._beats = None, None, 0
        logger.info("This host is no longer needed for the dedicated layout's nodes.")

    def _is_needed(self, now: datetime) -> bool:
        owners = set(Node.objects.exclude(instance__phase__in=ENDED).values_list("host", flat=True))
        if not owners and current_policy().layout != DEDICATED:
            return False
        others = NodeHost.objects.exclude(name=host.name())
        return host.name() in owners or not any(other.view(now).alive or other.name in owners for other in others)

    def _beat(self, now: datetime) -> None:
        assert self._row
        if not self._beats % CHECK_EVERY_BEATS:
            self._check()
            self._tidy(now)
        self._row.seen_at = now
        self._row.capacity = host.capacity(sum(rental.curio.up for rental in self.rentals.values()))
        self._row.save()
        self._beats, self._beat_at = self._beats + 1, time.monotonic() + self._timing.beat

    def _check(self) -> str:
        assert self._row
        self._row.curio_version, problem = (logs.clean(text, 400) for text in host.check())
        if problem and problem != self._row.problem:
            logger.warning("This host can start no node: %s.", problem)
        self._row.problem = problem
        return problem

    def _turn(self, instance: Instance) -> str:
        status = self._status
        if not status.read_at or clock.now() - status.read_at > GUARDED_FOR:
            return "its node waits for the monitor to read Curio"
        if restraint := status.cluster.restraint(DEDICATED):
            return restraint.text
        if self._row and self._row.problem:
            return self._row.problem
        if time.monotonic() < self._turn_at:
            return "its node waits for its turn to start"
        self._turn_at = time.monotonic() + self._timing.stagger
        return self._check()  # `curio` may have been upgraded a moment ago.

    def _tidy(self, now: datetime) -> None:
        folders = {path.name: path for path in host.folder().iterdir() if path.is_dir()}
        for instance in Instance.objects.filter(label__in=folders, phase__in=ENDED).exclude(pk__in=self.rentals):
            if instance.life.was == Phase.DESTROYING or now - instance.phase_since > KEPT_IF_LOST:
                shutil.rmtree(folders[instance.label], ignore_errors=True)

    def _complain(self, text: str) -> None:
        """Log the warning once, however long it keeps recurring."""
        now = time.monotonic()
        self._complained_at = {said: at for said, at in self._complained_at.items() if now - at < self._timing.steady}
        if text not in self._complained_at:
            logger.warning("%s", text)
        self._complained_at[text] = now

    def _end(self) -> None:
        with suppress(Error):
            if self._row:
                NodeHost.objects.filter(pk=self._row.pk).update(seen_at=None)
                Node.objects.filter(host=self._row.pk).update(**AT_REST)
        deadline = time.monotonic() + self._timing.farewell
        while self.rentals and time.monotonic() < deadline:
            self.rentals = {key: rental for key, rental in self.rentals.items() if not rental.close()}
            time.sleep(0.05)
        self._errands.shutdown(wait=False, cancel_futures=True)
        if self._lock:
            self._lock.close()
        connection.close()
