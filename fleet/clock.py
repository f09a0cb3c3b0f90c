"""Time is passed in, so that tests and the demo can run it at their own speed."""

from datetime import datetime

from django.conf import settings
from django.utils import timezone

from vast import Clock, SystemClock


def configured() -> Clock:
    """The clock for entry points: views, commands and tasks."""
    clock: Clock | None = settings.CLOCK
    return clock or SystemClock()


def now() -> datetime:
    return configured().now()


def shown(moment: datetime) -> str:
    """With the name of its zone, which is the operator's while a page is being made, and otherwise UTC."""
    return f"{timezone.localtime(moment):%a %d %b %Y, %H:%M %Z}"
