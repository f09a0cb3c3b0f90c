"""Our side of the worker protocol. It all runs in the background, so a silent manager holds up nothing."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from urllib.error import HTTPError

from worker import web
from worker.logs import Log
from worker.settings import Settings

BAD_BODY = (400, 413, 422)  # statuses after which sending the same body again cannot help


@dataclass(frozen=True)
class Orders:
    curio: str
    restarts: int
    reason: str
    knew_version: bool
    params: list[object]


class Manager:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._settings, self._log = settings, log
        self._reports: SimpleQueue[tuple[str, web.Json]] = SimpleQueue()
        self._news = threading.Event()
        self._errors: dict[str, str] = {}
        self._uuid = ""
        self.round_trip_ms: float | None = None  # the latest measurement, until a heartbeat has delivered it
        self.orders: Orders | None = None
        self.passed: bool | None = None

    def start(self, describe: Callable[[], web.Json]) -> None:
        if self._settings.url:
            for job in (self._send_reports, lambda: self._send_heartbeats(describe), self._send_logs):
                threading.Thread(target=job, daemon=True).start()

    def report(self, path: str, **body: float) -> None:
        self._reports.put((path, body))

    def beat_now(self) -> None:
        self._news.set()

    def waited_enough(self, since: float) -> bool:
        """Whether to stop waiting for the manager, and decide without it."""
        return not self._settings.url or time.monotonic() - since > self._settings.timing.patience

    def _send_reports(self) -> None:
        hello = {"label": self._settings.label, "min_rate": self._settings.min_rate}
        while not (uuid := (self._post("/register", hello) or {}).get("uuid")):
            time.sleep(self._settings.timing.retry)
        self._uuid = str(uuid)
        while True:
            path, body = self._reports.get()
            while (reply := self._post(path, {"uuid": self._uuid, **body})) is None:
                time.sleep(self._settings.timing.retry)
            if path == "/bench-done":
                self.passed = reply.get("passed") is True

    def _send_heartbeats(self, describe: Callable[[], web.Json]) -> None:
        while True:
            self._news.clear()
            body = describe() | {"round_trip_ms": self.round_trip_ms}
            match self._post("/heartbeat", body):
                case {"curio": "run" | "hold" | "drain" as curio, "restarts": int(restarts), **rest}:
                    reason, knew_version = str(rest.get("reason", "")), bool(body.get("curio_version"))
                    params = asked if isinstance(asked := rest.get("params"), list) else []
                    self.orders = Orders(curio, restarts, reason, knew_version, params)
                    if self.round_trip_ms == body["round_trip_ms"]:
                        self.round_trip_ms = None
            self._news.wait(self._settings.timing.heartbeat)

    def _send_logs(self) -> None:
        while True:
            time.sleep(self._settings.timing.retry)
            for source, text in (self._log.take() if self._uuid else {}).items():
                headers = {"Content-Type": "text/plain", "X-Instance-UUID": self._uuid, "X-Log-Source": source}
                while self._send("/api/log-push", text, headers) is None:
                    time.sleep(self._settings.timing.retry)

    def _post(self, path: str, body: web.Json) -> web.Json | None:
        return self._send(path, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def _send(self, path: str, body: bytes, headers: dict[str, str]) -> web.Json | None:
        """The manager's reply: None if the call is worth trying again, and empty if the body was refused."""
        reply, error = None, ""
        try:
            headers = headers | {"Authorization": f"Bearer {self._settings.token}"}
            reply = web.call(self._settings.url + path, body, headers)
        except HTTPError as refusal:
            with refusal:
                reply, error = {} if refusal.code in BAD_BODY else None, str(refusal)
        except web.FAILURES as failure:
            error = str(failure)
        if error and error != self._errors.get(path):
            self._log.write(f"The manager did not take {path}: {error}")
        self._errors[path] = error
        return reply
