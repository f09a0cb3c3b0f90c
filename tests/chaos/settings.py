"""Settings for the real processes in a trial. Each tick waits for the trial's word, and says when it is done."""

import os
import sys
from functools import cache

import httpx
from celery.signals import task_postrun, task_prerun

from proofherd.settings import *  # noqa: F403
from tests.chaos.clock import HostClock

CLOCK = HostClock(os.environ["CHAOS_CLOCK"])
CONNECT = f"{__name__}.connect"
TICK_SPEED = 600
_trial = httpx.Client(base_url=os.environ["VAST_URL"], timeout=None)


def tell(call, when):
    _trial.post(f"/trial/{call}/{when}")


@cache
def connect():
    import curio
    from tests.chaos import wiring

    database = curio.Postgres(os.environ["CURIO_DB_URL"], sleep=lambda seconds: None)
    return wiring.outside(os.environ["VAST_URL"], database, CLOCK, tell)


if "worker" in sys.argv:
    task_prerun.connect(lambda **_: tell("tick", "before"), weak=False)
    task_postrun.connect(lambda state, **_: tell("tick", state), weak=False)
