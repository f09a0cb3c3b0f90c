"""With the disk full, SQLite cannot make the side files that it needs even to read in WAL mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import DatabaseError, connection


@contextmanager
def if_need_be() -> Iterator[None]:
    """If the database cannot be opened as usual, open it without its side files. Every write then fails."""
    usual = connection.settings_dict
    if connection.vendor != "sqlite" or _opens():
        yield
        return
    connection.close()
    connection.settings_dict = {**usual, "NAME": f"{Path(usual['NAME']).as_uri()}?mode=ro&immutable=1", "OPTIONS": {}}
    try:
        yield
    finally:
        connection.close()
        connection.settings_dict = usual


def _opens() -> bool:
    try:
        connection.introspection.table_names()
    except DatabaseError:
        return False
    return True
