"""Stands between one run of a node and the link, so that the node never finds out that cuzk is gone.

A node claims work whether or not cuzk answers, and fails it within milliseconds, faster than a signal can stop it. When
cuzk is lost, the relay leaves the node's calls waiting. We then stop the node, and it uses up no attempt.
"""

import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fleet.nodes.sockets import LINK_SOCKET, SETTINGS_FRAME, address
from fleet.rules.cluster import CUZK_SOCKET

CHUNK_BYTES = 256 * 1024
# Real replies are tiny, so reading slowly costs nothing, and keeps a hostile rental from flooding us or the node.
REPLY_BYTES_A_SECOND, REPLY_PAUSE = 1e6, 0.002


class Relay:
    """Carries a node's connections to the link.

    `on_loss` gets the time at which the lost connection was made, or 0 if nothing shows that cuzk ended it.
    """

    def __init__(self, folder: Path, greeting_seconds: float, on_loss: Callable[[float], None]) -> None:
        self._folder, self._greeting_seconds, self._on_loss = folder, greeting_seconds, on_loss
        self._greeted: set[socket.socket] = set()
        self._far_ends: set[socket.socket] = set()
        self.lost = False  # Once this is set, new connections are left waiting.
        (folder / CUZK_SOCKET).unlink(missing_ok=True)
        with address(folder, CUZK_SOCKET) as path:
            self.listener = socket.create_server(path, family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def fail_calls(self) -> None:
        """Fail the calls that cuzk had already taken. The node's later calls are left waiting."""
        self.lost = True
        _shut(*self._greeted)

    def close(self) -> None:
        """Close every socket. Call only once the node has ended."""
        self.lost = True
        _shut(self.listener, *self._far_ends)
        self.listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self.listener.accept()[0],), daemon=True).start()
        self._lose(0)

    def _lose(self, since: float) -> None:
        if not self.lost:
            self.lost = True
            self._on_loss(since)

    def _carry(self, node: socket.socket) -> None:
        left, since = threading.Event(), 0.0
        with node, socket.socket(socket.AF_UNIX) as far:
            self._far_ends.add(far)
            with suppress(OSError), address(self._folder, LINK_SOCKET) as path:
                if not self.lost:
                    far.settimeout(self._greeting_seconds)
                    far.connect(path)
                    since = time.monotonic()
            far.settimeout(None)
            requests = threading.Thread(target=_send_requests, args=(node, far, left), daemon=True)
            requests.start()
            if since and _speaks(far, self._greeting_seconds):
                self._send_replies(far, node, left)
            else:
                since = 0
            if node not in self._greeted:
                # Greet the node for cuzk: gRPC waits 20 seconds for a greeting, but half an hour for a proof.
                with suppress(OSError):
                    node.sendall(SETTINGS_FRAME)
            if not left.is_set():
                self._lose(since)
            _shut(far)
            requests.join()
            self._greeted.discard(node)
            self._far_ends.discard(far)

    def _send_replies(self, far: socket.socket, node: socket.socket, left: threading.Event) -> None:
        with suppress(OSError):
            while (data := far.recv(CHUNK_BYTES)) and (node in self._greeted or not self.lost):
                self._greeted.add(node)
                try:
                    node.sendall(data)
                except OSError:
                    return left.set()
                time.sleep(REPLY_PAUSE + len(data) / REPLY_BYTES_A_SECOND)


def _send_requests(node: socket.socket, far: socket.socket, left: threading.Event) -> None:
    """Pass on the node's requests until it hangs up. Any that cannot be delivered are read and dropped."""
    buffer = memoryview(bytearray(CHUNK_BYTES))
    with suppress(OSError):
        while size := node.recv_into(buffer):
            with suppress(OSError):
                far.sendall(buffer[:size])
    left.set()
    _shut(far)


def _speaks(far: socket.socket, seconds: float) -> bool:
    watch = select.poll()
    watch.register(far, select.POLLIN)
    return bool(watch.poll(seconds * 1000))


def _shut(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
