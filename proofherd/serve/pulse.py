"""Beat and each Celery worker touch a file in the home as they work, which `proofherd health` checks."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from proofherd.celery import TICKS

TICKS_MISSED = 2
LONGEST_PASS_SECONDS = 300
MODEL_CALLS = 12  # the calls of a long cycle, with its diagnoses and a compaction


def leave(name: str) -> None:
    with suppress(OSError):  # A full disk must not stop the work. The health check will fail.
        _file(name).parent.mkdir(exist_ok=True)
        _file(name).touch()


def problems(parts: Collection[str]) -> list[str]:
    found = []
    if "beat" in parts:
        found.append(_silence("beat", (TICKS_MISSED + 1) * TICKS["monitor"][1], "Beat has sent no tick"))
    if "worker" in parts:
        for queue, (_, seconds) in TICKS.items():
            limit = TICKS_MISSED * seconds + LONGEST_PASS_SECONDS
            limit += MODEL_CALLS * settings.MODEL_TIMEOUT if queue == "cycle" and settings.MODEL else 0
            found.append(_silence(queue, limit, f"The {queue} worker has finished no task"))
    return [problem for problem in found if problem]


def _silence(name: str, limit: float, complaint: str) -> str | None:
    try:
        seconds = time.time() - _file(name).stat().st_mtime
    except FileNotFoundError:
        return f"{complaint} yet."
    return f"{complaint} for {seconds // 60:.0f} minutes." if seconds > limit else None


def _file(name: str) -> Path:
    return settings.HOME / "pulse" / name
