import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from django.core.management import CommandError
from django.db import connection

from fleet.legacy import source
from fleet.models import Status
from tests.fleet.legacy.conftest import import_legacy


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def test_rows_in_the_wal_alone_are_read_from_a_read_only_folder_and_through_a_link(state, tmp_path):
    state.rental(501)
    folder = tmp_path / "kept ?#"
    shutil.copytree(state.path.parent, folder, ignore=shutil.ignore_patterns("*-shm"))
    (link := tmp_path / "link.db").symlink_to(folder / "state.db")
    folder.chmod(0o555)
    before = contents(folder), folder.stat().st_mtime_ns
    for path in (folder / "state.db", link):
        assert [row["label"] for row in source.read(str(path)).tables["instances"]] == ["C.501"]
    assert (contents(folder), folder.stat().st_mtime_ns) == before
    folder.chmod(0o755)

    (folder / "state.db-wal").unlink()
    with pytest.raises(source.NotLegacy, match="-wal file left behind"):
        source.read(str(link))


def test_a_wal_that_sqlite_would_pass_over_is_named(db, state, tmp_path):
    state.rental(501)
    shutil.copy(state.path, copy := tmp_path / "copy.db")
    wal, whole = tmp_path / "copy.db-wal", state.path.with_name("state.db-wal").read_bytes()
    for kept, cut in ((whole, False), (whole[:-100], True)):
        wal.write_bytes(kept)
        assert ("cut short" in import_legacy(copy, "--dry-run")) == cut
    wal.write_bytes(b"404 Not Found")
    with pytest.raises(CommandError, match="is no WAL"):
        import_legacy(copy)


def test_a_file_that_is_written_while_it_is_copied_is_refused(state, monkeypatch):
    copy = shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda *paths: (copy(*paths), state.rental(501)))
    with pytest.raises(source.NotLegacy, match="Stop the Go manager"):
        source.read(str(state.path))


def test_any_other_file_gets_one_line_and_changes_nothing(db, state, tmp_path):
    for number in range(200):
        state.rental(number + 1)
    wal = state.path.with_name("state.db-wal").read_bytes()
    state.close()
    whole = state.path.read_bytes()
    files = {
        "notes.txt": (b"machine_id,reason\n", "is not a SQLite database"),
        "empty.db": (b"", "is empty"),
        "state.db-wal": (wal, "Name state.db itself"),
        "header.db": (whole[:50], "cut short"),
        "last-bytes.db": (whole[:-10], "cut short"),
        "last-pages.db": (whole[:-8192], "damaged or cut short"),
        "scribbled.db": (whole[:4096] + b"\xff" * (len(whole) - 4096), "damaged"),
    }
    for name, (data, _) in files.items():
        (tmp_path / name).write_bytes(data)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE instances (id, name)")
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as ours:
        ours.execute("VACUUM INTO ?", [str(tmp_path / "ours.db")])
    os.mkfifo(tmp_path / "pipe")
    for name, why in {
        **{name: why for name, (_, why) in files.items()},
        "other.db": "is not the Go manager's",
        "ours.db": "is Proofherd's own",
        "pipe": "not a regular file",
        ".": "is a folder",
        "no\nsuch": "does not exist",
        "long" * 100: "cannot be read",
    }.items():
        with pytest.raises(CommandError, match=why) as refusal:
            import_legacy(tmp_path / name)
        assert (refusal.value.returncode, "\n" in str(refusal.value)) == (1, False), name
    assert not Status.objects.exists()
