"""A read-only connection to Curio's database, using only what PostgreSQL 11 and YugabyteDB both have."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol, TypeVar

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from curio.dsn import clean_url

Row = tuple[Any, ...]
T = TypeVar("T")

SCHEMA = "curio"
RETRY_WAITS = (0.1, 0.5, 2.0)  # seconds
# A dropped tunnel sends no reset. Without these a query would wait on it for hours.
KEEPALIVE = {"keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3, "tcp_user_timeout": 30_000}
# Conflicts, lost connections and a server that is stopping or starting.
TRANSIENT_CODES = ("40001", "40P01", "08", "57P01", "57P02", "57P03")
REMEDIES = {
    "57014": "the database is overloaded or a table is locked; check its load",
    "42501": "grant this user USAGE on Curio's schema and SELECT on its tables",
    "42P01": "check that CURIO_DB_URL names Curio's database and schema",
    "42703": "this Curio release has a layout that Proofherd does not know; check both versions",
}
# A refused login carries no error code, so it is recognised by its text.
LOGIN_REFUSALS = ("authentication failed", "no password supplied", "does not exist", "pg_hba.conf", "permission denied")


class CurioError(Exception):
    """Curio cannot be read. The message is one line, with the cause and the remedy."""


class Database(Protocol):
    def query(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        """Run one statement with %s placeholders."""

    def columns(self, table: str) -> frozenset[str]:
        """The table's columns, whether or not we may read them; empty if there is no such table."""

    def skew(self) -> timedelta:
        """How far the database's clock is ahead of this host's."""

    def close(self) -> None: ...


class AnyTime(Loader):
    """Loads dates that Python cannot hold, such as infinity, for which psycopg would fail the whole query."""

    def load(self, data: Buffer) -> datetime:
        text = bytes(data).decode()
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return datetime(1 if text.startswith("-") or text.endswith("BC") else 9999, 1, 1, tzinfo=UTC)


class Postgres:
    """Connects on first use, and again after a lost connection or `close()`. Timeouts are in seconds."""

    def __init__(
        self,
        dsn: str,
        *,
        connect_timeout: int = 5,
        statement_timeout: float = 15,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        given = conninfo_to_dict(clean_url(dsn))
        defaults = {"connect_timeout": connect_timeout, "application_name": "proofherd", **KEEPALIVE}
        self._conninfo = make_conninfo("", **{key: str(value) for key, value in {**defaults, **given}.items()})
        self._password = str(given.get("password", ""))
        self._session = [
            "SET default_transaction_read_only = on",
            f"SET statement_timeout = {max(1, round(statement_timeout * 1000))}",
            "SET TIME ZONE 'UTC'",  # the oldest releases store UTC with no zone
            "SET DateStyle = ISO",
        ]
        if "search_path" not in str(given.get("options", "")):
            self._session.append(f"SET search_path = {SCHEMA}")
        self._sleep = sleep
        self._lock = threading.Lock()
        self._connection: psycopg.Connection[Row] | None = None

    def query(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        return self._run(lambda connection: connection.execute(sql, params or None).fetchall())

    def columns(self, table: str) -> frozenset[str]:
        # information_schema would hide a table that we lack the grant for, so ask the catalog.
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped"
        return frozenset(name for (name,) in self.query(sql, [table]))

    def skew(self) -> timedelta:
        def measure(connection: psycopg.Connection[Row]) -> timedelta:
            sent = time.time()
            [(theirs,)] = connection.execute("SELECT clock_timestamp()").fetchall()
            # Whole seconds: anything finer is the round trip's noise.
            return timedelta(seconds=round(theirs.timestamp() - (sent + time.time()) / 2))

        return self._run(measure)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _run(self, work: Callable[[psycopg.Connection[Row]], T]) -> T:
        waits = list(RETRY_WAITS)
        with self._lock:
            while True:
                try:
                    return work(self._connect())
                except psycopg.Error as error:
                    self._disconnect()  # a new session also gets a fresh catalog, and the next host that is up
                    if not waits or not _transient(error):
                        raise CurioError(self._explain(error)) from None
                self._sleep(waits.pop(0))

    def _connect(self) -> psycopg.Connection[Row]:
        if self._connection is None:
            # Statements are not prepared, since a migration of Curio would break them.
            self._connection = psycopg.connect(self._conninfo, autocommit=True, prepare_threshold=None)
            for kind in ("timestamp", "timestamptz"):
                self._connection.adapters.register_loader(kind, AnyTime)
            for statement in self._session:
                self._connection.execute(statement)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _explain(self, error: psycopg.Error) -> str:
        cause = " ".join(str(error).partition("\n")[0].split()).rpartition("failed: FATAL: ")[2]
        if self._password:
            cause = re.sub(rf"(?<!\w){re.escape(self._password)}(?!\w)", "***", cause)
        if error.sqlstate:
            remedy = REMEDIES.get(error.sqlstate, "if it lasts, look in the database's log")
        elif _refused(error):
            remedy = "check the user, password and database name in CURIO_DB_URL or CURIO_DB_*"
        else:
            remedy = "check that it is running, and the host and port in CURIO_DB_URL or CURIO_DB_*"
        return f"Cannot read Curio's database ({cause}): {remedy}"


def _refused(error: psycopg.Error) -> bool:
    return any(phrase in str(error) for phrase in LOGIN_REFUSALS)


def _transient(error: psycopg.Error) -> bool:
    if error.sqlstate == "XX000":  # YugabyteDB's code for an internal call that timed out, among other things
        return "timed out" in str(error).lower()
    if error.sqlstate:
        return error.sqlstate.startswith(TRANSIENT_CODES)
    lost = isinstance(error, psycopg.OperationalError) and not isinstance(error, errors.ConnectionTimeout)
    return lost and not _refused(error)
