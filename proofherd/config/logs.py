"""The manager's own log: scrubbed of secrets, and kept where every process can read it."""

import logging
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fleet.scrub import scrub

OUR_LOGGERS = ("proofherd", "fleet", "agent", "vast", "curio")
MOST_WAITING = 200


class ScrubbingFormatter(logging.Formatter):
    """Scrubs the finished text, so that arguments and tracebacks are covered too."""

    def __init__(self, secrets: Iterable[str], **options: Any) -> None:
        super().__init__(**options)
        self.secrets = list(secrets)

    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record), self.secrets)


class DatabaseHandler(logging.Handler):
    """Stores our own log lines, and any library's errors. A line never joins its caller's transaction, or fails it."""

    def __init__(self) -> None:
        super().__init__()
        self.waiting: deque[logging.LogRecord] = deque(maxlen=MOST_WAITING)

    def handle(self, record: logging.LogRecord) -> bool:
        # Skip the handler's lock: it could deadlock with a thread that logs while it holds the database's lock.
        wanted = record.levelno >= logging.ERROR or record.name.partition(".")[0] in OUR_LOGGERS
        if wanted:
            self.emit(record)
        return wanted

    def emit(self, record: logging.LogRecord) -> None:
        from django.db import connection, transaction

        self.waiting.append(record)
        if connection.in_atomic_block:
            transaction.on_commit(self._store)  # After a rollback, this line is stored with the next one.
        else:
            self._store()

    def _store(self) -> None:
        with suppress(Exception):  # The database may be down, or not made yet. Standard error has the line too.
            from fleet import clock
            from fleet.operator import logs

            while self.waiting:
                record = self.waiting.popleft()
                logs.append(None, "manager", f"{record.levelname} {record.name}: {self.format(record)}", clock.now())
