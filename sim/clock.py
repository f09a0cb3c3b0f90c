"""Clocks that stand in for the real one: `now()` and `sleep(seconds)`."""

import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta


class ManualClock:
    """Moves only when told to. Sleeping moves it, and takes no real time."""

    def __init__(self, start: datetime = datetime(2026, 1, 5, tzinfo=UTC)) -> None:
        self._now = start
        self._lock = threading.Lock()

    def now(self) -> datetime:
        return self._now

    def sleep(self, seconds: float) -> None:
        self.advance(timedelta(seconds=seconds))

    def advance(self, by: timedelta) -> None:
        if by < timedelta(0):
            raise ValueError("A clock cannot go back.")
        with self._lock:
            self._now += by


@dataclass(frozen=True)
class ScaledClock:
    """Reads `start` at `real_start` (a datetime or Unix seconds), and runs `speed` times as fast as real time.

    Processes that are given the same three values agree on the time.
    """

    start: datetime
    real_start: datetime | float
    speed: float

    def __post_init__(self) -> None:
        if not self.speed > 0:
            raise ValueError(f"A clock's speed must be above 0, not {self.speed}.")

    def now(self) -> datetime:
        origin = self.real_start.timestamp() if isinstance(self.real_start, datetime) else self.real_start
        return self.start + timedelta(seconds=(time.time() - origin) * self.speed)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds / self.speed)
