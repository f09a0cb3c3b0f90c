"""Time is passed in, so that tests and the demo can run it at their own speed."""

import time
from datetime import UTC, datetime
from typing import Protocol

from django.conf import settings


class Clock(Protocol):
    def now(self) -> datetime: ...

    def sleep(self, seconds: float) -> None: ...


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def configured() -> Clock:
    """The clock for entry points: views, commands and tasks."""
    clock: Clock | None = settings.CLOCK
    return clock or SystemClock()
