"""Time is passed in, so that tests and the demo can run it at their own speed."""

from datetime import datetime

from django.conf import settings

from vast import Clock, SystemClock


def configured() -> Clock:
    """The clock for entry points: views, commands and tasks."""
    clock: Clock | None = settings.CLOCK
    return clock or SystemClock()


def now() -> datetime:
    return configured().now()
