"""Our own database: readies a new SQLite file, and says in one line why it cannot be used."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from proofherd.parsing import SQLITE_BUSY_SECONDS

RETRY_SECONDS = 0.05


def switch_to_wal(path: Path, sleep: Callable[[float], object] = time.sleep) -> None:
    """Each connection asks for WAL. But while a file is being switched, SQLite refuses that without waiting."""
    for _ in range(int(SQLITE_BUSY_SECONDS / RETRY_SECONDS)):
        try:
            with closing(sqlite3.connect(path, timeout=0)) as database:
                database.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.Error as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return  # `problem` will explain it.
        sleep(RETRY_SECONDS)


def problem() -> str | None:
    try:
        executor = MigrationExecutor(connection)
        pending = executor.migration_plan(executor.loader.graph.leaf_nodes())
    except Error as error:
        cause = str(error).strip().partition("\n")[0]
        if connection.vendor == "sqlite":
            name = connection.settings_dict["NAME"]
            return f"Cannot use the database {name}: {cause}. Check the file, its permissions and the free space."
        return f"Cannot use the database at DATABASE_URL: {cause}. Check the address, and that the server is running."
    return "The database is new or out of date. Run `proofherd migrate`." if pending else None
