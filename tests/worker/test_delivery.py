"""The onstart text, in real shells."""

import ast
import io
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.worker.servers import TOKEN
from worker.delivery import ONSTART, archive


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            yield path.read_bytes()


def test_the_text_fits_and_the_archive_is_dateless_python_3_10():
    assert len(ONSTART.encode()) < 4048
    bundle = zipfile.ZipFile(io.BytesIO(archive()))
    assert {entry.date_time for entry in bundle.infolist()} == {(1980, 1, 1, 0, 0, 0)}
    assert all(ast.parse(bundle.read(name), feature_version=(3, 10)).body for name in bundle.namelist())


def test_it_asks_until_it_gets_a_whole_archive_and_never_by_a_proxy_or_a_redirect(bare, link):
    damaged = archive().replace(b"Supervisor", b"Supervizor", 1)
    link.mishaps = [(502, b"", {}), (302, b"", {"Location": "/elsewhere"}), (200, b"<html>", {}), (200, damaged, {})]
    (bare.programs / "cuzk").unlink()  # So that nothing else is fetched, since that may use a proxy.
    (bare.programs / "entrypoint.sh").symlink_to(bare.programs / "sleep")  # Not for this layout.
    bare.start(shell="sh", http_proxy=bare.gateway.url)
    bare.until(lambda: link.bodies("/register"))
    assert link.fetches == ["/supervisor"] * 5
    assert (bare.root / "var/lib/proofherd/supervisor.zip").read_bytes() == archive()
    assert TOKEN not in bare.log
    assert not any(TOKEN.encode() in line for line in command_lines())


@pytest.mark.parametrize("too_old", [False, True])
def test_with_no_fit_python_the_shell_keeps_saying_so(bare, link, too_old):
    python = bare.programs / "python3"
    real = python.resolve()
    python.unlink()
    if too_old:
        python.write_text(f'#!/bin/sh\nexec {real} -c "import sys; sys.version_info = (3, 9, 18); $2"\n')
        python.chmod(0o755)
    bare.start()
    beat = link.beats(2)
    assert beat == {"lacks": ["python3"], "problem": "The image lacks python3, version 3.10 or later."}
    assert bare.log == beat["problem"] + "\n"
    assert not link.fetches


def test_a_colocated_image_with_no_supervisor_is_given_one_which_misses_curio(box, manager):
    for name in ("entrypoint.sh", "curio"):
        (box.programs / name).unlink()
    box.start()
    beat = manager.beats(2)
    assert (beat["lacks"], beat["problem"]) == (["curio"], "The image lacks curio: not found on its PATH.")
    assert not box.runs()
    assert not box.gateway.asked
