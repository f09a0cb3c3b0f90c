"""Fleets for an operator to give orders to, and a terminal to give them at."""

from io import StringIO
from unittest.mock import patch

from django.core.management import call_command
from django.db.models import F

from fleet.models import Spend


def three_workers(make_herd, **policy):
    herd = make_herd(demand=150, policy={"target_rate": 150, **policy}).boot()
    assert len(herd.sim.live) == 3
    return herd


def spend(herd, dollars):
    """Make that the last day's spend."""
    Spend.objects.filter(pk=Spend.objects.last().pk).update(work=F("work") + dollars - herd.state.spent_24h)


def command(*arguments, typed=None, output=None):
    """Both its outputs. With `typed`, it runs at a terminal."""
    keys, output = StringIO(typed), output or StringIO()
    keys.isatty = lambda: typed is not None
    with patch("sys.stdin", keys):
        call_command(*arguments, stdout=output, stderr=output)
    return output.getvalue()
