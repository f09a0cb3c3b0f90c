"""The API's rate limits. Each web process counts in its own memory, so a refusal costs no write."""

import math
import threading
from collections import Counter
from datetime import datetime

from django.conf import settings

_lock = threading.Lock()
_counts: dict[str, tuple[float, Counter[str]]] = {}  # by limit: when its period began, and each caller's use


class TooMany(Exception):
    def __init__(self, text: str, seconds: int) -> None:
        super().__init__(text)
        self.seconds = seconds  # until it is worth trying again


def count(limit: str, caller: str, now: datetime) -> None:
    """One use of a limit in settings.RATE_LIMITS. Raises TooMany."""
    if limit not in settings.RATE_LIMITS:
        return
    most, period = settings.RATE_LIMITS[limit]
    with _lock:
        began, used = _counts.get(limit, (-math.inf, Counter()))
        if not began <= now.timestamp() < began + period:
            began, used = _counts[limit] = now.timestamp(), Counter()
        used[caller] += 1
        if used[caller] > most:
            wait = math.ceil(began + period - now.timestamp())
            raise TooMany(f"The limit is {most:,} {limit} in {period} seconds. Try again in {wait} s.", wait)
