"""Throttles password guesses. They are counted in the database, so every process sees the same count."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from fleet.access.rate_limits import TooMany
from fleet.models import FailedLogin

WINDOW = timedelta(minutes=5)
PER_SOURCE, PER_NAME = 10, 50


class Source(NamedTuple):
    label: str
    known: bool  # Then guesses from elsewhere cannot shut it out.


def begin(name: str, source: Source, now: datetime) -> FailedLogin:
    """Counts the attempt as failed until the caller deletes it. Raises TooMany, whether or not the name exists."""
    mark = salted_hmac(__name__, name, algorithm="sha256").hexdigest()  # People type passwords into the name's field.
    window = (now - WINDOW, now + WINDOW)  # The clock may have been set back.
    recent = FailedLogin.objects.filter(at__gt=window[0], at__lt=window[1])
    _check(recent, mark, source, now)  # A refusal writes nothing, and so never lengthens the wait.
    attempt = FailedLogin.objects.create(name=mark, source=source.label, at=now)
    try:
        _check(recent.exclude(pk=attempt.pk), mark, source, now)  # Others may have begun meanwhile.
    except TooMany:
        attempt.delete()
        raise
    FailedLogin.objects.exclude(at__range=window).delete()
    return attempt


def _check(failures: QuerySet[FailedLogin], mark: str, source: Source, now: datetime) -> None:
    times = failures.order_by("-at").values_list("at", flat=True)
    blocking = list(times.filter(source=source.label)[PER_SOURCE - 1 : PER_SOURCE])
    if not source.known:
        blocking += times.filter(name=mark)[PER_NAME - 1 : PER_NAME]
    if blocking:
        raise TooMany("Too many logins have failed.", math.ceil((max(blocking) + WINDOW - now).total_seconds()))
