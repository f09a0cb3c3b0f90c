"""Sends alerts to the operator. It is a step of its own, so that a slow service holds up nothing else."""

import logging
from datetime import datetime, timedelta

from django.conf import settings
from django.db import DatabaseError, transaction
from django.db.models import Q

from fleet.leases import Held, LeaseLost, lease
from fleet.models import Alert, Notice
from fleet.operator import approval_alert, channels
from fleet.operator.alerts import GRAVITY
from fleet.operator.channels import Target
from fleet.operator.input_checks import AGENT
from fleet.rules.concerns import Severity
from fleet.scrub import scrub
from vast import Clock

logger = logging.getLogger(__name__)

REPEAT_CRITICAL = timedelta(minutes=30)
FIRST_RETRY, LONGEST_RETRY = timedelta(minutes=1), timedelta(minutes=30)
# An alert resolved within this time is still sent. Older ones are not, so a new target gets no backlog.
STILL_NEWS = timedelta(minutes=10)
MOST_AT_ONCE = 10  # per target, so that a backlog for one does not delay the next

# When each target last heard each text that could not be stored.
_told: dict[tuple[str, str], datetime] = {}


def send(clock: Clock) -> None:
    """Store what is owed, then deliver what is due. A crash between a delivery and its record repeats it."""
    if not (wanted := channels.configured()):
        return
    try:
        with lease("notify") as held:
            if held:
                approval_alert.keep(clock.now())
                _owe([target.name for target in wanted], clock.now())
                for target in wanted:
                    _deliver(target, held, clock)
    except (LeaseLost, DatabaseError) as error:  # The monitor reports a database that is down.
        logger.warning("%s", error)


def tell_directly(text: str, now: datetime) -> None:
    """A critical alert that cannot be stored goes straight to the log and to each channel."""
    logger.critical("%s", text)
    for target in channels.configured():
        last = _told.get((target.name, text))
        if (not last or abs(now - last) >= REPEAT_CRITICAL) and target.send(
            Severity.CRITICAL, "Proofherd: critical", channels.inert(text)
        ):
            _told[target.name, text] = now


@transaction.atomic
def _owe(names: list[str], now: datetime) -> None:
    needless = Q(alert__acknowledged_at__isnull=False) | ~Q(target__in=names)
    Notice.objects.filter(needless, due_at__isnull=False).update(due_at=None)
    recent = Alert.objects.filter(Q(resolved_at=None) | Q(resolved_at__gt=now - STILL_NEWS), acknowledged_at=None)
    for alert in recent.exclude(snoozed_until__gt=now).prefetch_related("notices"):
        known = {notice.target: notice for notice in alert.notices.all()}
        for name in names:
            notice = known.get(name) or Notice(alert=alert, target=name, severity=alert.severity)
            graver = GRAVITY.index(Severity(alert.severity)) > GRAVITY.index(Severity(notice.severity))
            if graver or (not notice.due_at and _wants_telling(alert, notice, now)):
                notice.due_at, notice.severity = now, alert.severity if graver else notice.severity
                notice.save()


def _wants_telling(alert: Alert, notice: Notice, now: datetime) -> bool:
    if not notice.delivered_at:
        return True
    critical = alert.severity == Severity.CRITICAL and not alert.resolved_at
    return critical and now - notice.delivered_at >= REPEAT_CRITICAL


def _deliver(target: Target, held: Held, clock: Clock) -> None:
    owed = Notice.objects.filter(target=target.name, due_at__lte=clock.now())
    due = owed.exclude(alert__snoozed_until__gt=clock.now()).select_related("alert").order_by("due_at", "id")
    for notice in sorted(due, key=lambda notice: -GRAVITY.index(Severity(notice.severity)))[:MOST_AT_ONCE]:
        held.renew()
        row = Notice.objects.filter(pk=notice.pk)
        if target.send(Severity(notice.alert.severity), *_message(notice)):
            row.update(due_at=None, failures=0, delivered_at=clock.now())
            continue
        wait = min(FIRST_RETRY * 2 ** min(notice.failures, 10), LONGEST_RETRY)
        row.update(due_at=clock.now() + wait, failures=notice.failures + 1)
        logger.warning("Could not deliver %s. The next attempt is in %d min.", notice, wait.seconds // 60)
        return  # The target is probably down, and each attempt may cost a timeout.


def _message(notice: Notice) -> tuple[str, str]:
    alert = notice.alert
    since = ", since resolved" if alert.resolved_at else ", still unacknowledged" if notice.delivered_at else ""
    page = "/" if alert.key == approval_alert.ALERT else "/activity/alerts"
    console = settings.CONSOLE_URL or settings.PUBLIC_URL
    link = f"\n{console}{page}" if console else ""
    text = f"The agent says: {alert.text}" if alert.source == AGENT else alert.text
    return f"Proofherd: {alert.severity}{since}", channels.inert(scrub(text, settings.SECRETS)) + link
