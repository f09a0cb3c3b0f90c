"""A server at its most careless: as PostgreSQL, Redis or a webhook, it refuses, and quotes the secret it was sent."""

import struct
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

ASKS_FOR_ENCRYPTION = 8  # bytes


class _Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            first = self.request.recv(65536)
            if first.startswith(b"\0"):
                self.as_postgresql(first)
            elif first.startswith(b"*"):
                self.request.sendall(b"-ERR unknown command " + self.heard(first).replace(b"\r\n", b" ") + b"\r\n")
            else:
                self.request.sendall(b"HTTP/1.0 500 Refused\r\n\r\n" + self.heard(first))

    def as_postgresql(self, message):
        while len(message) == ASKS_FOR_ENCRYPTION:
            self.request.sendall(b"N")
            message = self.request.recv(65536)
        self.request.sendall(b"R" + struct.pack("!II", 8, 3))
        password = self.heard(self.request.recv(65536)[5:-1])
        error = b"SFATAL\0C28P01\0Mpassword authentication failed for " + password + b"\0\0"
        self.request.sendall(b"E" + struct.pack("!I", len(error) + 4) + error)

    def heard(self, data):
        self.server.heard += data.decode(errors="replace")
        return data


@pytest.fixture
def echo():
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.heard, server.address = "", f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
