"""A pass is a row of stages. One that fails raises an alert, and the rest still run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError

from fleet import clock
from fleet.leases import LeaseLost
from fleet.models import Alert
from fleet.operator import alerts, notices
from fleet.rules.concerns import Concern, Severity
from fleet.scrub import scrub

logger = logging.getLogger(__name__)

MONITOR, CYCLE = "monitor stage", "cycle stage"  # the sources of their alerts
ERROR_LIMIT = 300


@contextmanager
def stage(name: str, source: str = MONITOR, *, unless: type[Exception] = LeaseLost) -> Iterator[None]:
    """Turn an error in the block into an alert. Only LeaseLost, bad settings and `unless` errors are raised."""
    try:
        yield
    except (LeaseLost, ImproperlyConfigured, unless):
        raise
    except Exception as error:
        logger.exception("The %s %r failed.", source, name)
        text = f"The {source} “{name}” failed ({describe(error)}). The other stages still run. The log has more."
        try:
            alerts.raise_alert(Concern(f"stage:{name}", Severity.CRITICAL, text), source, clock.now())
        except DatabaseError:
            notices.tell_directly(text, clock.now())


def resolve_passed(source: str, began: datetime) -> None:
    """At the end of a pass, resolve the alerts of the stages that have not failed since the pass `began`."""
    with stage("alerts", source):
        Alert.objects.open().filter(source=source, seen_at__lt=began).update(resolved_at=clock.now())


def describe(error: Exception) -> str:
    return scrub(f"{type(error).__name__}: {error}", settings.SECRETS).partition("\n")[0][:ERROR_LIMIT]
