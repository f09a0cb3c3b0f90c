"""Raising, acknowledging, snoozing and resolving alerts: one per cause."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db.models import Q

from fleet.models import Alert, locked
from fleet.models.fields import storable
from fleet.operator.input_checks import AGENT, NAME_LIMIT, Invalid, Refused, checked
from fleet.rules.concerns import Concern, Severity
from fleet.signals import operator_spoke

# A cause that returns this soon is the same trouble, not news.
RELAPSE = timedelta(hours=1)
TEXT_LIMIT = FEEDBACK_LIMIT = 2000
LONGEST_SNOOZE = timedelta(days=30)
GRAVITY = list(Severity)


def raise_alert(concern: Concern, source: str, now: datetime, *, relapses: bool = True) -> Alert:
    with locked():
        recent = Alert.objects.filter(Q(resolved_at=None) | Q(resolved_at__gt=now - RELAPSE), key=concern.key)
        alert = (recent if relapses else recent.open()).first() or _new(concern.key, source, now)
        text = storable(concern.text, TEXT_LIMIT)
        if source == AGENT and alert.acknowledged_at and text.casefold() != alert.text.casefold():
            # Our own texts change only in their figures. The agent's could come to say anything.
            Alert.objects.open().filter(pk=alert.pk).update(resolved_at=now)
            alert = _new(concern.key, source, now)
        _regrade(alert, concern.severity)
        alert.text, alert.count, alert.seen_at, alert.resolved_at = text, alert.count + 1, now, None
        alert.save()
    return alert


def _regrade(alert: Alert, severity: Severity) -> None:
    """A rise is news, whatever was acknowledged. So is one after a fall, so a fall lowers what counts as known."""
    graver = GRAVITY[GRAVITY.index(severity) + 1 :]
    if alert.known_severity in graver:
        alert.known_severity = severity
    elif alert.known_severity not in ("", severity):
        alert.acknowledged_at = alert.snoozed_until = None
        alert.acknowledged_by = alert.snoozed_by = alert.known_severity = ""
    if alert.severity in graver:
        alert.notices.filter(severity__in=graver).update(severity=severity)
    alert.severity = severity


def _new(key: str, source: str, now: datetime) -> Alert:
    """An acknowledgement was for the last time. A snooze is for the cause, until its end."""
    alert, last = Alert(key=key, source=source, created_at=now, count=0), Alert.objects.filter(key=key).first()
    if last and last.snoozed_until and last.snoozed_until > now:
        alert.snoozed_until, alert.snoozed_by = last.snoozed_until, last.snoozed_by
        alert.known_severity = last.known_severity
    return alert


def sync(concerns: Iterable[Concern], source: str, now: datetime) -> None:
    """Make these the source's open alerts, and resolve its others."""
    keys = [raise_alert(concern, source, now).key for concern in concerns]
    Alert.objects.open().filter(source=source).exclude(key__in=keys).update(resolved_at=now)


def acknowledge(alert: Alert, author: str, now: datetime, feedback: str = "") -> Alert:
    """Raises Invalid. The same feedback twice in a row is heard once. Show the operator its `receipt`."""
    alert.receipt = acknowledge_together([alert], author, now, feedback, joins=False)
    return alert


def acknowledge_together(
    alerts: Sequence[Alert], author: str, now: datetime, feedback: str, *, joins: bool = True
) -> str:
    """The feedback is heard once for them all. Returns the receipt, and raises Invalid.

    With `joins`, feedback that repeats a directive is added to that directive instead of making another.
    """
    feedback, author = checked(feedback, FEEDBACK_LIMIT, "feedback", optional=True), author[:NAME_LIMIT]
    answered, replies = [], []
    with locked():
        for alert in alerts:
            alert.refresh_from_db()
            if feedback and feedback != alert.feedback:
                answered.append(alert)
            alert.acknowledged_at, alert.acknowledged_by, alert.known_severity = now, author, alert.severity
            alert.feedback = feedback or alert.feedback
            alert.save()
        if answered:
            first, *others = answered
            replies = operator_spoke.send(
                Alert, text=feedback, author=author, now=now, alert=first, others=others, joins=joins
            )
    return " ".join(["Acknowledged.", *(reply for _, reply in replies if isinstance(reply, str))])


def snooze(alert: Alert, author: str, now: datetime, duration: timedelta) -> Alert:
    """It needs no attention for this long, unless it gets graver. No time at all wakes it. Raises Refused."""
    if not timedelta() <= duration <= LONGEST_SNOOZE:
        raise Invalid(f"A snooze lasts from no time to {LONGEST_SNOOZE.days} days.")
    with locked():
        alert.refresh_from_db()
        if alert.resolved_at and duration:
            raise Refused(f"Alert {alert.pk} is already resolved.")
        alert.snoozed_until, alert.snoozed_by = now + duration, author[:NAME_LIMIT]
        alert.known_severity = alert.severity
        alert.save()
    return alert
