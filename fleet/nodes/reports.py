"""What a rental reaches through its link: the worker routes, with its own token, and nothing else."""

import threading
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress import wasyncore
from waitress.server import create_server

from fleet.api import worker
from fleet.models.access import digest

MOST_CONNECTIONS, IDLE_SECONDS = 20, 30


class Reports:
    """A server of its own, on loopback, so that one rental cannot crowd out another."""

    def __init__(self, site: WSGIApplication, token_hash: str) -> None:
        self._site, self._token_hash = site, token_hash
        self._sockets: dict[int, Any] = {}
        server: Any = create_server(
            self._serve,
            map=self._sockets,
            listen="127.0.0.1:0",
            threads=1,
            connection_limit=MOST_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            max_request_body_size=worker.MAX_REQUEST_BYTES,
            asyncore_use_poll=True,
        )
        self._server, self.port = server, int(server.effective_port)
        threading.Thread(target=self._server.run, daemon=True).start()

    def close(self) -> None:
        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] not in worker.router.path_operations:
            return worker.refuse("404 Not Found", environ, start_response)
        if digest(environ.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer ").strip()) != self._token_hash:
            return worker.refuse("401 Unauthorized", environ, start_response)
        environ.pop("HTTP_COOKIE", None)
        return self._site(environ, start_response)
