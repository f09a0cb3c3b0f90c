"""Holds a connection to a rental's cuzk, so as to know whether it answers, even while no node calls it."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fleet.nodes.sockets import LINK_SOCKET, SETTINGS_FRAME, address

# HTTP/2's opening bytes. A server answers them at once, and then keeps the connection open.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SETTINGS_FRAME
ACKNOWLEDGEMENT = bytes.fromhex("000000040100000000")
ANSWER_SECONDS = 30


class Sentinel:
    """Watches cuzk. `on_loss` gets the time at which cuzk last answered, and `answers` stays true until it returns."""

    def __init__(self, folder: Path, pause: float, on_loss: Callable[[float], None]) -> None:
        self._folder, self._pause, self._on_loss = folder, pause, on_loss
        self._closed = threading.Event()
        self._answered_at = 0.0
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def answers(self) -> bool:
        return bool(self._answered_at)

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(self._pause):
            # A server may close an idle connection, so only a new one that fails is a loss.
            if not self._hold() and self.answers:
                self._on_loss(self._answered_at)
                self._answered_at = 0

    def _hold(self) -> bool:
        """Hold one connection until it ends, and return whether cuzk answered."""
        answered = False
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            with address(self._folder, LINK_SOCKET) as path:
                connection.connect(path)
            connection.sendall(PREFACE)
            if answered := bool(connection.recv(4096)):
                self._answered_at = time.monotonic()
                connection.sendall(ACKNOWLEDGEMENT)
                connection.settimeout(None)
                # Read slowly, so that a rental that never stops sending costs us nothing.
                while connection.recv(4096) and not self._closed.wait(0.01):
                    pass
        return answered
