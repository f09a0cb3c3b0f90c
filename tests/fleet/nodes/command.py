"""`proofherd nodes`, with the keeper's options for a test's own sshd and cuzk given as JSON, and the test's clock."""

import json
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

import django
from django.conf import settings
from django.core.management import execute_from_command_line

from fleet.nodes.timing import Timing

STAND_IN_BYTES = 20 * 1024**2


class FileClock:
    """It runs on from the time that was last written to the file."""

    sleep = staticmethod(time.sleep)

    def __init__(self, path):
        self.path = Path(path)

    def now(self):
        since = timedelta(seconds=max(0, time.time() - self.path.stat().st_mtime))
        return datetime.fromisoformat(self.path.read_text()) + since


if __name__ == "__main__":
    django.setup()
    from fleet.nodes import host
    from fleet.nodes.keeper import Keeper

    options, settings.CLOCK, host.NODE_BYTES = json.loads(sys.argv[1]), FileClock(sys.argv[2]), STAND_IN_BYTES
    Keeper.__init__.__kwdefaults__ |= options | {"timing": Timing(**options["timing"])}
    execute_from_command_line(["proofherd", "nodes"])
