"""Our own database: readies it, and says in one line why it cannot be used."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from proofherd import __version__
from proofherd.config.parsing import SQLITE_BUSY_SECONDS

RETRY_SECONDS = 0.05
UNMIGRATED = "The database is new or out of date. Run `proofherd migrate`."


def name() -> str:
    config = connection.settings_dict
    return str(config["NAME"]) if connection.vendor == "sqlite" else f"{config['NAME']} at DATABASE_URL"


def switch_to_wal(path: Path, sleep: Callable[[float], object] = time.sleep) -> None:
    """Switch the file to WAL, with retries. SQLite does not wait for a file that another process is switching."""
    with suppress(OSError):
        path.touch(0o600, exist_ok=False)  # The home may be a folder that others can read.
    for _ in range(int(SQLITE_BUSY_SECONDS / RETRY_SECONDS)):
        try:
            with closing(sqlite3.connect(path, timeout=0)) as database:
                database.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.Error as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return  # `problem` will explain it.
        sleep(RETRY_SECONDS)


def apps_ahead(migrations: Iterable[tuple[str, str]], loader: MigrationLoader) -> set[str]:
    return {app for app, name in migrations if (app, name) not in loader.graph.nodes}


def problem() -> str | None:
    try:
        executor = MigrationExecutor(connection)
        pending = executor.migration_plan(executor.loader.graph.leaf_nodes())
    except Error as error:
        if connection.vendor == "sqlite":
            return _refusal(error, "Check the file, its permissions and the free space.")
        return _refusal(error, "Check the address, and that the server is running.")
    if {"fleet", "agent"} & apps_ahead(executor.loader.applied_migrations, executor.loader):
        return f"A newer Proofherd has migrated the database {name()}. Upgrade this one, which is {__version__}."
    return UNMIGRATED if pending else None


def explain(error: Error) -> str | None:
    """Explains a command's error if the database itself is the cause, as when a migration has failed."""
    found = problem()
    if found == UNMIGRATED:
        return _refusal(error, "It is not up to date: `proofherd migrate` needs a login that owns the database.")
    return found


def _refusal(error: Error, advice: str) -> str:
    cause = str(error).strip().partition("\n")[0]
    return f"Cannot use the database {name()}: {cause}. {advice}"
