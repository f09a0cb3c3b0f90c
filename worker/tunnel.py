"""Keeps the tunnel open, and watches whether the cluster's database answers through it."""

import socket
import struct
import threading
import time
from contextlib import suppress

from worker.children import Child
from worker.logs import Log
from worker.manager import Manager
from worker.settings import Settings

SSL_REQUEST = struct.pack("!II", 8, 80877103)  # PostgreSQL answers it with one byte, before any login
TIMEOUT_SECONDS = 10


def round_trip_ms(hosts: list[str], port: int) -> float | None:
    """The time that the database takes to answer, or None. A connect alone would time only the tunnel's near end."""
    for host in hosts:
        with suppress(OSError, UnicodeError), socket.create_connection((host, port), TIMEOUT_SECONDS) as link:
            sent = time.monotonic()
            link.sendall(SSL_REQUEST)
            if link.recv(1) in (b"S", b"N"):
                return (time.monotonic() - sent) * 1000
    return None


class Tunnel:
    def __init__(self, settings: Settings, log: Log, manager: Manager) -> None:
        self._settings, self._manager = settings, manager
        self.child = Child("tunnel", "setup", settings, log)
        self.up = False
        self._answered_at = time.monotonic()
        self.long_outage_ended_at = 0.0

    @property
    def problem(self) -> str:
        return "" if self.up else f"The cluster's database does not answer. {self.child.failure}".strip()

    def watch(self) -> None:
        threading.Thread(target=self._probe, daemon=True).start()

    def tend(self) -> None:
        silent = time.monotonic() - max(self._answered_at, self.child.started_at)
        if not self.up and silent > self._settings.timing.tunnel_dead:
            self.child.stop("nothing answers through it")
        if self._settings.tunnel:
            self.child.start("sh", "-c", self._settings.tunnel)

    def _probe(self) -> None:
        timing, report_at = self._settings.timing, 0.0
        while True:
            ms, now = round_trip_ms(self._settings.db_hosts, self._settings.db_port), time.monotonic()
            if ms is not None:
                if not self.up and now - self._answered_at > timing.row_lost:
                    self.long_outage_ended_at = now
                if now >= report_at:
                    self._manager.round_trip_ms, report_at = round(ms, 2), now + timing.round_trip
                self._answered_at = now
            self.up = ms is not None
            time.sleep(timing.probe if self.up else min(timing.probe, timing.retry))
