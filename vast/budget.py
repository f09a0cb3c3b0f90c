"""Spreads Vast.ai's daily quota of search rows over the UTC day, so that there is always a search left."""

import math
import threading
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Protocol

from vast.errors import QuotaExceeded

DAILY_ROWS = 20_000
BURST_ROWS = 1_000  # available from midnight on
RESERVE_ROWS = 500  # only for urgent searches
# The rest becomes available evenly through the day. That covers 64 rows every 5 minutes, which make 18,432.
SPREAD_ROWS = DAILY_ROWS - BURST_ROWS - RESERVE_ROWS
DAY = timedelta(days=1)


def midnight(now: datetime) -> datetime:
    """When the UTC day that holds `now` began."""
    return datetime.combine(now.astimezone(UTC).date(), time(), UTC)


@dataclass(frozen=True, slots=True)
class Usage:
    day: date
    rows: int = 0
    blocked_until: datetime | None = None  # set when Vast.ai itself says that the quota is spent

    def on(self, now: datetime) -> "Usage":
        """The same usage, or a fresh count if `now` is another day."""
        today = midnight(now).date()
        return self if self.day == today else replace(self, day=today, rows=0)

    def ready_at(self, rows: int, *, urgent: bool = False) -> datetime:
        """The earliest time at which a search for this many rows fits."""
        start = datetime.combine(self.day, time(), UTC)
        owed = self.rows + rows - BURST_ROWS - (RESERVE_ROWS if urgent else 0)
        share = min(max(owed / SPREAD_ROWS, 0), 1)
        ready = start + timedelta(seconds=math.ceil(share * DAY.total_seconds()))
        return max(ready, self.blocked_until or ready)


class Store(Protocol):
    def load(self) -> Usage | None: ...

    def save(self, usage: Usage, /) -> None: ...


class MemoryStore:
    def __init__(self) -> None:
        self._usage: Usage | None = None

    def load(self) -> Usage | None:
        return self._usage

    def save(self, usage: Usage, /) -> None:
        self._usage = usage


class Budget:
    """Safe across threads. Two processes that share a store and search at once may miss one search's rows."""

    def __init__(self, store: Store | None = None) -> None:
        self._store = MemoryStore() if store is None else store
        self._lock = threading.Lock()

    def usage(self, now: datetime) -> Usage:
        return (self._store.load() or Usage(midnight(now).date())).on(now)

    def take(self, rows: int, now: datetime, *, urgent: bool = False) -> None:
        """Count the rows of a search that is about to be sent, or raise QuotaExceeded."""
        with self._lock:
            usage = self.usage(now)
            ready = usage.ready_at(rows, urgent=urgent)
            if ready > now:
                cause = f"Searches are rationed to last the day ({usage.rows:,} of {DAILY_ROWS:,} rows used)"
                if usage.blocked_until and usage.blocked_until > now:
                    cause = "Vast.ai's daily search quota is spent"
                raise QuotaExceeded(f"{cause}; the next search can run at {ready.astimezone(UTC):%H:%M} UTC.", ready)
            self._store.save(replace(usage, rows=usage.rows + rows))

    def adjust(self, rows: int, now: datetime) -> None:
        """Add rows that came unasked, or give back (negative) those of a search that was never served."""
        with self._lock:
            usage = self.usage(now)
            self._store.save(replace(usage, rows=max(usage.rows + rows, 0)))

    def block(self, until: datetime, now: datetime) -> None:
        with self._lock:
            self._store.save(replace(self.usage(now), blocked_until=until))
