"""A backup: every table as of one moment, in a file that suits SQLite, PostgreSQL and later releases.

It is gzipped JSON, a value on each line: a header; for each table its name and columns, then its rows; and a count.
Rows go through the models as the header's migrations left them, and straight to SQL, so none of our code alters one.
"""

import gzip
import json
import os
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO, Any

from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, DataError, IntegrityError, connection, models, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.models.functions import Cast

from fleet.models import Lease
from proofherd import __version__
from proofherd.db.database import apps_ahead

MARK, FORMAT = "proofherd_backup", 1
BATCH_ROWS = 500
LONGEST_LINE = 32 * 1024**2
# `migrate` and `doctor` leave rows in these, in a database that nobody has used yet.
REPLACEABLE = {"django_content_type", "auth_permission", "fleet_status", "fleet_lease", "fleet_logline"}
SESSIONS = "django_session"  # Its rows are left out: whoever reads one can use it as a login.

Migration = tuple[str, str]
Tables = dict[str, type[models.Model]]


class BackupError(Exception):
    """The message says why, in one line."""


@dataclass(frozen=True, slots=True)
class Contents:
    version: str
    created_at: datetime
    migrations: list[Migration]
    rows: int


def save(path: Path) -> Contents:
    """The file appears whole or not at all, and only its owner can read it."""
    try:
        _require_unused(path)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".proofherd-backup-") as draft:
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=draft) as file, _snapshot():
                contents = _write(file)
            draft.flush()
            os.fsync(draft.fileno())
            _publish(Path(draft.name), path)
    except OSError as error:
        raise BackupError(f"Cannot write {path}: {error.strerror}.") from None
    return contents


def restore(path: Path) -> Contents:
    """The whole file is checked before the database is touched, and its rows arrive in one transaction."""
    try:
        with path.open("rb") as file:
            if not file.seekable():
                raise BackupError(f"{path} is a pipe, and a backup is read twice. Save it as a file first.")
            executor = MigrationExecutor(connection)
            contents, tables = _check(file, executor.loader)
            _require_empty()
            _require_known(executor.loader.applied_migrations, executor.loader, "The database")
            latest = {app: (app, name) for app, name in contents.migrations}
            executor.migrate([latest.get(app, (app, None)) for app in sorted(executor.loader.migrated_apps)])
            file.seek(0)
            _load(file, tables)
    except OSError as error:
        raise BackupError(f"Cannot read {path}: {error.strerror or error}.") from None
    call_command("migrate", interactive=False, verbosity=0)
    Lease.objects.update(holder="")  # The leases' holders ran on the other database.
    return contents


def _require_unused(path: Path) -> None:
    if os.path.lexists(path):
        raise BackupError(f"{path} already exists, and a backup overwrites nothing. Give a new file's name.")


def _publish(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # Unlike a rename, a link fails if the name has been taken meanwhile.
    except OSError:  # The name is taken, or the disk has no links, as on a USB stick.
        _require_unused(path)
        draft.rename(path)
        draft.touch()  # The temporary file's context manager expects a file to delete.


@contextmanager
def _snapshot() -> Iterator[None]:
    """A consistent view of every table that blocks no writer. On SQLite, `atomic` would take the write lock."""
    begin = "BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    with connection.cursor() as cursor:
        cursor.execute(begin)
        try:
            yield
        finally:
            connection.rollback()


def _write(file: gzip.GzipFile) -> Contents:
    def put(value: object) -> None:
        file.write(json.dumps(value, default=str, separators=(",", ":")).encode() + b"\n")

    loader, now, rows = MigrationLoader(connection), datetime.now(UTC), 0
    _require_known(loader.applied_migrations, loader, "The database")
    in_order = dict.fromkeys(node for leaf in loader.graph.leaf_nodes() for node in loader.graph.forwards_plan(leaf))
    if not (migrations := [node for node in in_order if node in loader.applied_migrations]):
        raise BackupError("The database is new, so there is nothing to save. Check PROOFHERD_HOME and DATABASE_URL.")
    put({MARK: FORMAT, "version": __version__, "created_at": now, "migrations": migrations})
    for name, model in _tables(loader, migrations).items():
        put({"table": name, "columns": _columns(model)})
        if name == SESSIONS:
            continue
        # JSON stays text, which keeps its null apart from SQL's.
        values = [
            Cast(field.attname, models.TextField()) if isinstance(field, models.JSONField) else field.attname
            for field in model._meta.concrete_fields
        ]
        for row in model._base_manager.order_by("pk").values_list(*values).iterator(BATCH_ROWS):
            put(row)
            rows += 1
    put({"rows": rows})
    return Contents(__version__, now, migrations, rows)


def _tables(loader: MigrationLoader, migrations: list[Migration]) -> Tables:
    found = loader.project_state(migrations).apps.get_models(include_auto_created=True)
    return dict(sorted((model._meta.db_table, model) for model in found if not model._meta.proxy))


def _columns(model: type[models.Model]) -> list[str]:
    return [str(field.column) for field in model._meta.concrete_fields]


def _lines(file: IO[bytes]) -> Iterator[Any]:
    with gzip.GzipFile(fileobj=file) as text:
        while line := text.readline(LONGEST_LINE):
            yield json.loads(line)


def _check(file: IO[bytes], loader: MigrationLoader) -> tuple[Contents, Tables]:
    lines, fault = _lines(file), "is not a backup made by `proofherd backup`, or not the whole of one"
    try:
        header = next(lines)
        if header[MARK] > FORMAT:
            raise BackupError(f"{file.name} was made by a newer Proofherd. Upgrade this one, which is {__version__}.")
        fault = "is cut short or damaged. Copy it again, or use another backup"
        migrations = [(app, name) for app, name in header["migrations"]]
        _require_known(migrations, loader, file.name)
        tables = _tables(loader, migrations)
        created_at = datetime.fromisoformat(header["created_at"])
        return Contents(str(header["version"]), created_at, migrations, _count(lines, tables)), tables
    except (gzip.BadGzipFile, zlib.error, EOFError, StopIteration, ValueError, LookupError, TypeError, RecursionError):
        raise BackupError(f"{file.name} {fault}.") from None


def _count(lines: Iterator[Any], tables: Tables) -> int:
    """Raises ValueError or KeyError unless each table comes once, whole, with the columns that it should have."""
    expected, width, rows = {name: _columns(model) for name, model in tables.items()}, 0, 0
    for line in lines:
        match line:
            case list() if len(line) == width:
                rows += 1
            case {"table": name, "columns": columns} if sorted(columns) == sorted(expected.pop(name)):
                width = len(columns)
            case {"rows": stated} if stated == rows and not expected and not list(islice(lines, 1)):
                return rows  # Reading to the end has also checked gzip's own sum.
            case _:
                break
    raise ValueError


def _require_known(migrations: Collection[Migration], loader: MigrationLoader, whose: str) -> None:
    if apps_ahead(migrations, loader):
        raise BackupError(
            f"{whose} was made by a newer Proofherd, or by another program. This Proofherd is {__version__}."
        )


def _require_empty() -> None:
    with connection.cursor() as cursor:
        for name in sorted({*connection.introspection.table_names()} - REPLACEABLE - {"django_migrations"}):
            cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(name)} LIMIT 1")
            if cursor.fetchone():
                raise BackupError(
                    f"The database already holds data (in {name}), and a restore overwrites nothing. "
                    "Set PROOFHERD_HOME to a new folder, or DATABASE_URL to a new database."
                )


def _load(file: IO[bytes], tables: Tables) -> None:
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            _require_empty()
            for name in REPLACEABLE & tables.keys():
                cursor.execute(f"DELETE FROM {name}")
            heading: dict[str, Any] = {}
            batch: list[list[Any]] = []
            for line in islice(_lines(file), 1, None):
                if batch and (isinstance(line, dict) or len(batch) == BATCH_ROWS):
                    _insert(tables[heading["table"]], heading["columns"], batch)
                    batch = []
                if isinstance(line, dict):
                    heading = line
                else:
                    batch.append(line)
            for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
                cursor.execute(statement)
    except DatabaseError as error:  # References are checked at the commit, and the disk may fill.
        raise _refusal("the rows", error) from None


def _insert(model: type[models.Model], columns: list[str], rows: list[list[Any]]) -> None:
    table, quote = model._meta.db_table, connection.ops.quote_name
    by_column = {field.column: field for field in model._meta.concrete_fields}
    fields = [by_column[column] for column in columns]
    sql = f"INSERT INTO {quote(table)} ({', '.join(map(quote, columns))}) VALUES ({', '.join(['%s'] * len(columns))})"
    try:
        with connection.cursor() as cursor:
            cursor.executemany(sql, [list(map(_prepared, fields, row)) for row in rows])
    except (DataError, IntegrityError, ValidationError, ValueError, TypeError, OverflowError) as error:
        raise _refusal(f"a row of {table}", error) from None


def _prepared(field: "models.Field[Any, Any]", value: Any) -> Any:
    if value is None or isinstance(field, models.JSONField):
        return value
    return field.get_db_prep_save(field.to_python(value), connection)


def _refusal(what: str, error: Exception) -> BackupError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return BackupError(f"Nothing was restored, since {connection.display_name} refused {what}: {cause}.")
