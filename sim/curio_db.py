"""Curio's tables, and a way to write to them, on SQLite or PostgreSQL.

Both take %s placeholders and aware datetimes, and give aware datetimes back. SQLite gives booleans as 0 and 1.
"""

import re
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psycopg

from curio import CurioError, Database, Postgres
from curio.database import SCHEMA, Row

# The releases that changed the layout. The first stands for builds before May 2024, whose timestamps had no zone.
RELEASES = ("1.21.0", "1.22.0", "1.24.0", "1.24.4", "1.26.0", "1.27.4", "1.28.1")
LATEST = RELEASES[-1]
BUSY_SECONDS = 30

# A line that ends in a release is absent before it. Statements are set apart by semicolons.
DDL = """
CREATE TABLE harmony_machines (
    id {serial}, last_contact {time} NOT NULL DEFAULT {now}, host_and_port varchar(300) NOT NULL,
    cpu integer NOT NULL, ram bigint NOT NULL, gpu float8 NOT NULL
    , unschedulable boolean DEFAULT FALSE -- 1.24.4
    , restart_request {time} -- 1.26.0
);
CREATE INDEX idx_harmony_machines_unschedulable ON harmony_machines (unschedulable); -- 1.24.4
CREATE TABLE harmony_machine_details (
    id {serial}, tasks text, layers text, startup_time {time}, miners text,
    machine_id integer REFERENCES harmony_machines (id) ON DELETE CASCADE
    , machine_name text -- 1.22.0
    , version text -- 1.28.1
);
CREATE UNIQUE INDEX machine_details_machine_id ON harmony_machine_details (machine_id);
CREATE TABLE harmony_task (
    id {serial}, initiated_by integer, update_time {time} NOT NULL DEFAULT {now}, posted_time {time} NOT NULL,
    owner_id integer REFERENCES harmony_machines (id) ON DELETE SET NULL,
    added_by integer NOT NULL, previous_task integer, name varchar(16) NOT NULL
    , retries bigint NOT NULL DEFAULT 0 -- 1.24.0
);
CREATE INDEX idx_harmony_task_unowned_by_name ON harmony_task (name, update_time) WHERE owner_id IS NULL; -- 1.27.4
CREATE TABLE harmony_task_history (
    id {serial}, task_id integer NOT NULL, name varchar(16) NOT NULL,
    posted {time} NOT NULL, work_start {time} NOT NULL, work_end {time} NOT NULL,
    result boolean NOT NULL, err varchar, completed_by_host_and_port varchar(300) NOT NULL
);
CREATE INDEX harmony_task_history_work_index
    ON harmony_task_history (work_end DESC, completed_by_host_and_port, name, result);
CREATE INDEX harmony_task_history_task_id_result_index ON harmony_task_history (task_id, result);
CREATE INDEX harmony_task_history_recent_task_result_idx -- 1.28.1
    ON harmony_task_history (work_end DESC, name, task_id, result); -- 1.28.1
CREATE TABLE harmony_config (id {serial}, title varchar(300) NOT NULL UNIQUE, config text NOT NULL);
CREATE TABLE sectors_sdr_pipeline (
    sp_id bigint NOT NULL, sector_number bigint NOT NULL, seed_epoch bigint, task_id_porep bigint,
    after_precommit_msg_success {flag}, after_porep {flag}, failed {flag}, PRIMARY KEY (sp_id, sector_number)
);
CREATE TABLE sectors_snap_pipeline (
    sp_id bigint NOT NULL, sector_number bigint NOT NULL, task_id_prove bigint,
    after_encode {flag}, after_prove {flag}, PRIMARY KEY (sp_id, sector_number)
);
CREATE TABLE storage_path (storage_id varchar PRIMARY KEY, urls varchar);
CREATE TABLE sector_location (storage_id varchar NOT NULL, miner_id bigint NOT NULL, sector_num bigint NOT NULL);
CREATE TABLE sector_path_url_liveness (
    storage_id text NOT NULL, url text NOT NULL, last_checked {time} NOT NULL, last_live {time}, last_dead {time},
    last_dead_reason text, PRIMARY KEY (storage_id, url)
);
"""
PROOFSHARE_SINCE = "1.26.0"
PROOFSHARE_DDL = """
CREATE TABLE proofshare_queue (
    service_id bigint NOT NULL, obtained_at {time} NOT NULL, request_cid text NOT NULL, response_data bytea,
    compute_task_id bigint, compute_done {flag}, submit_task_id bigint, submit_done {flag}, was_pow {flag},
    PRIMARY KEY (service_id, obtained_at)
);
CREATE UNIQUE INDEX proofshare_queue_request_cid_uindex ON proofshare_queue (request_cid);
CREATE TABLE proofshare_meta (
    singleton boolean PRIMARY KEY DEFAULT TRUE CHECK (singleton), enabled {flag}, wallet text,
    pprice text NOT NULL DEFAULT '0', request_task_id bigint, autosettle boolean NOT NULL DEFAULT TRUE
);
INSERT INTO proofshare_meta (singleton) VALUES (TRUE);
CREATE TABLE proofshare_provider_payments (
    provider_id bigint NOT NULL, request_cid text NOT NULL, payment_nonce bigint NOT NULL,
    payment_cumulative_amount text NOT NULL, payment_signature bytea NOT NULL,
    created_at {time} NOT NULL DEFAULT {now}, PRIMARY KEY (provider_id, payment_nonce)
);
CREATE INDEX proofshare_provider_payments_request_cid ON proofshare_provider_payments (request_cid);
CREATE TABLE proofshare_provider_payments_settlement (
    provider_id bigint NOT NULL, payment_nonce bigint NOT NULL, settled_at {time} NOT NULL DEFAULT {now},
    settle_message_cid text NOT NULL, PRIMARY KEY (provider_id, payment_nonce)
);
"""
# SQLite has no time type. UTC text of one fixed width sorts as time does.
STORED_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+00:00")


class ClusterDb(ABC):
    """One connection that threads take turns on. A statement outside `transaction()` commits at once."""

    _begin = "BEGIN"
    _types: dict[str, str]

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._lock = threading.RLock()
        self._in_transaction = False

    @abstractmethod
    def rows(self, sql: str, params: Sequence[object] = ()) -> list[Row]: ...

    @abstractmethod
    def database(self) -> Database:
        """A read-only view for `curio.Reader`, which sees only what has been committed."""

    def execute(self, sql: str, params: Sequence[object] = ()) -> None:
        self.rows(sql, params)

    def executemany(self, sql: str, many: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            for params in many:
                self.execute(sql, params)

    def insert(self, table: str, columns: str, rows: Sequence[Sequence[object]]) -> None:
        """`columns` are set apart by spaces."""
        if rows:
            names = columns.split()
            self.executemany(
                f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join(['%s'] * len(names))})", rows
            )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner one joins the outer."""
        with self._lock:
            if self._in_transaction:
                yield
                return
            self.execute(self._begin)
            self._in_transaction = True
            try:
                yield
                self.execute("COMMIT")
            except BaseException:
                self._connection.rollback()
                raise
            finally:
                self._in_transaction = False

    def create_tables(self, release: str = LATEST) -> None:
        """Lay out an empty database as that release of Curio would."""

        def has(since: str) -> bool:
            return not since or _version(release) >= _version(since)

        script = DDL + (PROOFSHARE_DDL if has(PROOFSHARE_SINCE) else "")
        lines = (line.partition(" -- ") for line in script.splitlines())
        script = "\n".join(text for text, _, since in lines if has(since)).format(
            time="timestamptz" if has(RELEASES[1]) else "timestamp",
            flag="boolean NOT NULL DEFAULT FALSE",
            **self._types,
        )
        with self.transaction():
            for statement in script.split(";")[:-1]:
                self.execute(statement)

    def close(self) -> None:
        with self._lock:
            self._connection.close()


class PostgresCluster(ClusterDb):
    _types = {"serial": "serial PRIMARY KEY", "now": "CURRENT_TIMESTAMP"}

    def __init__(self, dsn: str) -> None:
        super().__init__(psycopg.connect(dsn, autocommit=True))
        self._view = Postgres(dsn)
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}; SET search_path = {SCHEMA}; SET TIME ZONE 'UTC'")

    def rows(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        with self._lock:
            cursor = self._connection.execute(sql, params or None)
            found = cursor.fetchall() if cursor.description else []
        return [tuple(v.replace(tzinfo=UTC) if isinstance(v, datetime) else v for v in row) for row in found]

    def database(self) -> Database:
        return self._view

    def close(self) -> None:
        self._view.close()
        super().close()


class SqliteCluster(ClusterDb):
    _begin = "BEGIN IMMEDIATE"
    _types = {"serial": "integer PRIMARY KEY AUTOINCREMENT", "now": "(strftime('%Y-%m-%dT%H:%M:%f000+00:00', 'now'))"}

    def __init__(self, path: Path | str) -> None:
        super().__init__(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False))
        self.path = Path(path)
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
            self.execute(f"PRAGMA {pragma}")

    def rows(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        with self._lock:
            return _sqlite_rows(self._connection, sql, params)

    def database(self) -> Database:
        return SqliteDatabase(self.path)


class SqliteDatabase:
    """A read-only `curio.Database` on a SqliteCluster's file, for any thread or process."""

    def __init__(self, path: Path | str) -> None:
        self._uri = f"{Path(path).resolve().as_uri()}?mode=ro"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def query(self, sql: str, params: Sequence[object] = ()) -> list[Row]:
        try:
            with self._lock:
                self._connection = self._connection or sqlite3.connect(
                    self._uri, uri=True, timeout=BUSY_SECONDS, check_same_thread=False
                )
                return _sqlite_rows(self._connection, sql, params)
        except sqlite3.Error as error:
            raise CurioError(f"Cannot read the simulated Curio database ({error}): start the demo again") from None

    def columns(self, table: str) -> frozenset[str]:
        return frozenset(name for (name,) in self.query("SELECT name FROM pragma_table_info(%s)", [table]))

    def skew(self) -> timedelta:
        return timedelta(0)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None


def _sqlite_rows(connection: sqlite3.Connection, sql: str, params: Sequence[object]) -> list[Row]:
    stored = [p.astimezone(UTC).isoformat(timespec="microseconds") if isinstance(p, datetime) else p for p in params]
    cursor = connection.execute(sql % (("?",) * len(params)) if params else sql, stored)
    return [
        tuple(datetime.fromisoformat(v) if isinstance(v, str) and STORED_TIME.fullmatch(v) else v for v in row)
        for row in cursor
    ]


def _version(release: str) -> tuple[int, ...]:
    return tuple(int(part) for part in release.removeprefix("v").split("."))
