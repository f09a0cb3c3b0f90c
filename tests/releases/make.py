"""Writes this release's sample database and backup: `python -m tests.releases.make`.

Run it once, just before a release. The files of a published release never change.
"""

import gzip
import os
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import django

from proofherd import __version__

FOLDER = Path(__file__).parent
MOST_BYTES = 200_000


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.conf import global_settings, settings
    from django.core.management import call_command
    from django.db import connection

    from proofherd.db import backup
    from sim.clock import ManualClock
    from sim.curio_db import SqliteCluster
    from sim.simulator import Machine, Simulator, WorldSettings
    from tests.releases import story
    from tests.support import herd
    from tests.support.model import ScriptedModel

    settings.PASSWORD_HASHERS, settings.CELERY_APP = global_settings.PASSWORD_HASHERS, ""
    settings.CLOCK, settings.CONNECT, settings.PUBLIC_URL = ManualClock(), f"{herd.__name__}.connect", story.NOWHERE
    call_command("migrate", verbosity=0)
    world = {"machines": [Machine(id) for id in range(1, 5)], "settings": WorldSettings(noise=False)}
    simulator = Simulator(SqliteCluster(settings.HOME / "curio.db"), settings.CLOCK, demand=story.DEMAND, **world)
    herd._current.append(herd.Herd(simulator, reports=True, web=True))
    with ScriptedModel() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        settings.MODEL, settings.MODEL_URL = model.env["PROOFHERD_MODEL"], model.url
        story.play(herd._current[-1], model)

    saved, copy = FOLDER / f"{__version__}.jsonl.gz", settings.HOME / "copy"
    saved.unlink(missing_ok=True)
    backup.save(saved)
    saved.chmod(0o644)
    connection.cursor().execute("VACUUM INTO %s", [str(copy)])
    with closing(sqlite3.connect(copy)) as database:
        database.execute("PRAGMA journal_mode=WAL")  # As in a home.
    (FOLDER / f"{__version__}.sqlite3.gz").write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
    for file in sorted(FOLDER.glob(f"{__version__}.*.gz")):
        text = gzip.decompress(file.read_bytes())
        assert not [path for path in (settings.HOME, FOLDER.parents[1], sys.prefix) if os.fsencode(path) in text]
        assert file.stat().st_size < MOST_BYTES
        print(f"{file.name}: {file.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
