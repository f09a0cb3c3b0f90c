"""Carries requests to the simulator: as a WSGI app, in process, or over loopback."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from socketserver import ThreadingMixIn
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import httpx

Json = dict[str, Any]


class Dropped(ConnectionAbortedError):
    """The caller gets no reply. On this kind of error, wsgiref closes the connection in silence."""


@dataclass(frozen=True)
class Request:
    method: str
    origin: str
    path: str
    query: dict[str, str]
    authorization: str
    content: bytes

    def json(self) -> Json | None:
        """The body, or None if it is not a JSON object."""
        try:
            body = json.loads(self.content or "{}")
        except ValueError:
            return None
        return body if isinstance(body, dict) else None


@dataclass(frozen=True)
class Reply:
    body: Json | str
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def wsgi_app(handle: Callable[[Request], Reply]) -> WSGIApplication:
    def app(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        request = Request(
            method=environ["REQUEST_METHOD"],
            origin=f"{environ['wsgi.url_scheme']}://{environ.get('HTTP_HOST', environ['SERVER_NAME'])}",
            path=environ["PATH_INFO"],
            query=dict(parse_qsl(environ.get("QUERY_STRING", ""))),
            authorization=environ.get("HTTP_AUTHORIZATION", ""),
            content=environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)),
        )
        reply = handle(request)
        if isinstance(reply.body, str):
            kind, content = "text/plain; charset=utf-8", reply.body.encode()
        else:
            kind, content = "application/json", json.dumps(reply.body).encode()
        headers = {"Content-Type": kind, "Content-Length": str(len(content)), **reply.headers}
        start_response(f"{reply.status} {HTTPStatus(reply.status).phrase}", list(headers.items()))
        return [content]

    return app


class InProcessTransport(httpx.WSGITransport):
    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return super().handle_request(request)
        except Dropped:
            raise httpx.ReadTimeout("timed out", request=request) from None


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = 64


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serve(app: WSGIApplication, port: int = 0) -> Iterator[str]:
    """Serve on loopback in a thread, and give the URL. Port 0 picks a free one."""
    with make_server("127.0.0.1", port, app, _Server, _QuietHandler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
