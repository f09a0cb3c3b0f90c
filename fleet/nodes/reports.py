"""What a rental reaches through its link: the worker routes, with its own token, and nothing else."""

import io
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from fleet.api import worker
from fleet.models.access import digest

IDLE_SECONDS = 10
# The share of one core that a rental's requests may use. A real supervisor needs a twentieth of that, and the burst
# allows for the first request, which loads the site.
CPU_SHARE, CPU_BURST_SECONDS = 0.04, 5


class _Handler(WSGIRequestHandler):
    timeout = IDLE_SECONDS

    def get_stderr(self) -> io.StringIO:
        return io.StringIO()

    def log_message(self, *_: Any) -> None:
        """Log nothing, so that a rental cannot fill our log."""


class _Server(WSGIServer):
    def server_bind(self) -> None:
        """Bind without the base class's look-up of our own host name."""
        self.socket.bind(self.server_address)
        self.server_name, self.server_port = self.socket.getsockname()
        self.setup_environ()

    def handle_error(self, *_: Any) -> None:
        """Ignore the error. The site logs its own, so any error that reaches here was caused by the rental."""


class Reports:
    """Serves one rental's reports in one thread, at a bounded cost in CPU, so a rental can hold up only itself."""

    def __init__(self, site: WSGIApplication, token_hash: str) -> None:
        self._site, self._token_hash, self._closed = site, token_hash, threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.set_app(self._serve)
        self.port = self._server.server_port
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)

    def _run(self) -> None:
        paid_until = -float("inf")
        with self._server:
            while not self._closed.wait(max(0, paid_until - time.monotonic())):
                before = time.thread_time()
                self._server.handle_request()
                paid_until = max(paid_until, time.monotonic() - CPU_BURST_SECONDS / CPU_SHARE)
                paid_until += (time.thread_time() - before) / CPU_SHARE

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        length = environ.get("CONTENT_LENGTH") or "0"
        if not (length.isdecimal() and len(length) < 10 and int(length) <= worker.MAX_REQUEST_BYTES):
            return worker.refuse("413 Content Too Large", environ, start_response)
        environ["wsgi.input"] = io.BytesIO(environ["wsgi.input"].read(int(length)))
        if environ["PATH_INFO"] not in worker.router.path_operations:
            return worker.refuse("404 Not Found", environ, start_response)
        if digest(environ.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer ").strip()) != self._token_hash:
            return worker.refuse("401 Unauthorized", environ, start_response)
        environ.pop("HTTP_COOKIE", None)
        # The host is replaced, because Django would log an unknown one as an error.
        return self._site(environ | {"HTTP_HOST": "127.0.0.1"}, start_response)
