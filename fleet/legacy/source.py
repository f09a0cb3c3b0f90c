"""Reads the Go manager's file. SQLite writes beside any WAL database that it opens, so we open only a copy."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

Cell = str | int | float | None
Row = dict[str, Cell]

MAGIC = b"SQLite format 3\0"
WAL_MAGICS, WAL_HEADER, FRAME_HEADER = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83"), 32, 24
PARTS = ("", "-wal", "-journal")
TABLES = ("instances", "host_perf", "bad_hosts", "machine_notes", "counters")
SIGNATURE = {"uuid", "label", "runner_id", "state"}  # columns of `instances` in every layout


class NotLegacy(Exception):
    """The file cannot be imported. The message completes a sentence that begins with the file's name."""


@dataclass(frozen=True, slots=True)
class Source:
    tables: dict[str, list[Row]]
    other_tables: dict[str, int | None]  # with their row counts, where SQLite can tell
    has_wal: bool
    wal_is_cut: bool


def read(name: str) -> Source:
    """Raises NotLegacy."""
    try:
        path = Path(os.path.realpath(os.path.expanduser(name)))  # The WAL lies beside a link's target.
        _check(path)
        with TemporaryDirectory(prefix="proofherd-legacy-") as folder:
            copy = Path(folder) / "state.db"
            has_wal = "-wal" in _copy(path, copy)
            wal_is_cut = has_wal and _is_cut(Path(f"{copy}-wal"))
            with closing(sqlite3.connect(copy)) as database:
                return _read(database, has_wal, wal_is_cut)
    except OSError as error:
        which = f" ({Path(error.filename).name!r})" if error.filename else ""
        raise NotLegacy(f"cannot be read: {error.strerror or error}{which}.") from None
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise NotLegacy(f"is damaged or cut short ({str(error)[:100]!r}). Copy it again, with its -wal file.") from None


def _check(path: Path) -> None:
    if path.is_dir():
        raise NotLegacy("is a folder. Name the state.db in it.")
    if not path.exists():
        raise NotLegacy("does not exist.")
    if not path.is_file():
        raise NotLegacy("is not a regular file.")
    with path.open("rb") as file:
        header = file.read(100)
    if not header:
        raise NotLegacy("is empty.")
    if not header.startswith(MAGIC):
        hint = " Name state.db itself: its -wal file is read with it." if path.name.endswith(("-wal", "-shm")) else ""
        raise NotLegacy(f"is not a SQLite database.{hint}")
    # SQLite reads the missing end of a last page as zeros, and may not notice.
    if path.stat().st_size % max(512, int.from_bytes(header[16:18], "big")):
        raise NotLegacy("is cut short. Copy it again, with its -wal file.")


def _copy(path: Path, copy: Path) -> list[str]:
    """Copy the database with its WAL and journal, and return the suffixes of the files that exist."""

    def stamps() -> dict[str, tuple[int, int]]:
        found = {part: os.stat(f"{path}{part}") for part in PARTS if os.path.isfile(f"{path}{part}")}
        return {part: (stat.st_size, stat.st_mtime_ns) for part, stat in found.items()}

    before = stamps()
    for part in before:
        shutil.copyfile(f"{path}{part}", f"{copy}{part}")
    if stamps() != before:
        raise NotLegacy("changed while it was read. Stop the Go manager first.")
    return list(before)


def _is_cut(wal: Path) -> bool:
    """Whether the WAL ends in mid-frame, as it may if the Go manager died. A damaged header raises NotLegacy.

    SQLite would ignore either without a word.
    """
    with wal.open("rb") as file:
        header = file.read(WAL_HEADER)
    if header and not header.startswith(WAL_MAGICS):
        raise NotLegacy("has a -wal file that is damaged, or is no WAL. Copy both again.")
    frame = FRAME_HEADER + int.from_bytes(header[8:12], "big")
    return bool(header and (wal.stat().st_size - WAL_HEADER) % frame)


def _read(database: sqlite3.Connection, has_wal: bool, wal_is_cut: bool) -> Source:
    database.text_factory = _text
    if (damage := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(damage)
    found = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name")
    names = [name for (name,) in found if not name.startswith("sqlite_")]
    if "fleet_status" in names:
        raise NotLegacy("is Proofherd's own database, not the Go manager's state.db.")
    columns = {name for (name,) in database.execute("SELECT name FROM pragma_table_info('instances')")}
    if "instances" not in names or not columns >= SIGNATURE:
        hint = "" if names or has_wal else " It has no tables at all: was its -wal file left behind?"
        raise NotLegacy(f"is not the Go manager's state.db: it lacks that program's `instances` table.{hint}")
    return Source(
        tables={name: _rows(database, name) for name in TABLES if name in names},
        other_tables={name: _count(database, name) for name in names if name not in TABLES},
        has_wal=has_wal,
        wal_is_cut=wal_is_cut,
    )


def _rows(database: sqlite3.Connection, table: str) -> list[Row]:
    cursor = database.execute(f"SELECT * FROM {table}")
    names = [column[0] for column in cursor.description]
    return [
        {name: _text(cell) if isinstance(cell, bytes) else cell for name, cell in zip(names, row, strict=True)}
        for row in cursor
    ]


def _count(database: sqlite3.Connection, table: str) -> int | None:
    quoted = table.replace('"', '""')
    with suppress(sqlite3.OperationalError):  # A virtual table may need a module that we lack.
        return int(database.execute(f'SELECT count(*) FROM "{quoted}"').fetchone()[0])
    return None


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace").replace("\0", "")
