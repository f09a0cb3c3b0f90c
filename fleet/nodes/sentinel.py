"""Holds a connection to a rental's cuzk, so as to learn of its loss in the same instant as the node does."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fleet.rules.cluster import CUZK_SOCKET

# gRPC runs on HTTP/2. A server answers its preface at once, and then keeps the connection open.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000040000000000")
ACKNOWLEDGEMENT = bytes.fromhex("000000040100000000")
ANSWER_SECONDS = 30


class Sentinel:
    """A node claims work whether or not cuzk answers, and each claim costs an attempt. `on_loss` must end that."""

    def __init__(self, folder: Path, pause: float, on_loss: Callable[[], None]) -> None:
        self._folder, self._pause, self._on_loss = folder, pause, on_loss
        self._closed = threading.Event()
        self.answers = False
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.is_set():
            # A server may close an idle connection, so only a second one that fails is a loss.
            if not (self._hold() and self._hold()) and self.answers:
                self.answers = False
                self._on_loss()
            self._closed.wait(self._pause)

    def _hold(self) -> bool:
        """Whether cuzk answered. It returns once the connection has ended."""
        answered = False
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                connection.connect(f"/proc/self/fd/{folder}/{CUZK_SOCKET}")  # The whole path may be too long.
            finally:
                os.close(folder)
            connection.sendall(PREFACE)
            if answered := bool(connection.recv(4096)):
                self.answers = True
                connection.sendall(ACKNOWLEDGEMENT)
                connection.settimeout(None)
                # A stranger's endless chatter is read at a pace that costs nothing.
                while connection.recv(4096) and not self._closed.wait(0.01):
                    pass
        return answered
