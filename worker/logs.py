"""Clears each log line of secrets, and puts it in a rotating file and in a bounded queue for the manager."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Mapping
from logging.handlers import RotatingFileHandler
from pathlib import Path

MOST_QUEUED_LINES = 5000
MOST_LINE_CHARS = 2000
MOST_BATCH_BYTES = 200 * 1024  # the manager refuses over 256 KiB
FILE_BYTES = 50 * 1024**2
LEAST_SECRET_CHARS = 4
SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|KEY|CREDENTIAL|API_INFO|^PAVAIL$|^TUNNEL_COMMAND$", re.IGNORECASE)
URL_PASSWORD = re.compile(r"(?<=://)[^\s/@]+(?=@)")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Log:
    def __init__(self, path: Path, env: Mapping[str, str]) -> None:
        values = [value for name, value in env.items() if SECRET_NAME.search(name)]
        # Programs also print parts of secrets: one line of a key, or the token of Lotus's `token:address`.
        parts = [line.strip() for value in values for line in value.splitlines()]
        parts += [part for value in values for part in re.split(r"[:,]", value) if re.fullmatch(r"[\w.=-]{16,}", part)]
        self._secrets = sorted({part for part in parts if len(part) >= LEAST_SECRET_CHARS}, key=len, reverse=True)
        self._file = RotatingFileHandler(path, maxBytes=FILE_BYTES, backupCount=1, encoding="utf-8")
        self._queue: deque[tuple[str, bytes]] = deque(maxlen=MOST_QUEUED_LINES)
        self._lock = threading.Lock()

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return URL_PASSWORD.sub("[secret]", COLOUR.sub("", text)).encode(errors="replace").decode()

    def write(self, text: str, source: str = "setup") -> None:
        line = self.scrub(text).rstrip()[:MOST_LINE_CHARS]
        self._file.handle(logging.makeLogRecord({"msg": f"{time.strftime('%F %T')} {source}: {line}"}))
        with self._lock:
            self._queue.append((source, f"{line}\n".encode()))

    def take(self) -> dict[str, bytes]:
        """The oldest lines that fit in one batch, by source."""
        batch: dict[str, bytes] = {}
        room = MOST_BATCH_BYTES
        with self._lock:
            while self._queue and len(self._queue[0][1]) <= room:
                source, line = self._queue.popleft()
                batch[source] = batch.get(source, b"") + line
                room -= len(line)
        return batch
