"""The one way to write directives and lessons. Each change may raise Refused."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from agent.knowledge import enforcement, proposals
from agent.models import Knowledge
from agent.text import one_line
from fleet.models import Alert, locked
from fleet.operator.input_checks import NAME_LIMIT, Invalid, Refused, checked, gist, to_come
from fleet.rules.words import counted
from fleet.signals import words_changed

TEXT_LIMIT, ABOUT_LIMIT, ALL_ABOUT_LIMIT = 2000, 80, 400
MORE_ALERTS = " | and more alerts"
# Every directive is in every request, whole, even to a model with a small window.
MOST_DIRECTIVES, DIRECTIVE_TOKENS = 20, 2000
LINE_TOKENS, LETTER_TOKENS = 30, 0.4
MOST_LESSONS, LESSONS_PER_HOUR = 30, 5
KEEP, END = "keep", "end"  # what an edit does to a directive's enforcement


def add(
    text: str,
    *,
    author: str,
    by_operator: bool,
    now: datetime,
    expires_at: datetime | None = None,
    alert: Alert | None = None,
) -> Knowledge:
    """Past the limit a directive is refused, but feedback on an alert is kept, and waits for room."""
    entry = Knowledge(
        text=checked(text, TEXT_LIMIT, "text"),
        author=author[:NAME_LIMIT],
        by_operator=by_operator,
        created_at=now,
        updated_at=now,
        expires_at=to_come(expires_at, now),
        alert=alert,
        about=one_line(alert.text, ABOUT_LIMIT) if alert else "",
    )
    with locked():
        if not by_operator:
            return _add_lesson(entry, now)
        if (why := no_room(entry, now)) and not alert:
            if queued := Knowledge.objects.current(now).filter(waiting=True).count():
                why += f" Feedback on {counted(queued, 'alert')} also waits for room, and comes first."
            raise Refused(why)
        entry.waiting = bool(why)
        entry.save()
    words_changed.send(Knowledge)
    return entry


def add_once(text: str, author: str, now: datetime, expires_at: datetime | None) -> tuple[Knowledge, bool]:
    """For pages, where a double click or a reload sends a form twice. Also returns whether the directive is new."""
    with locked():
        same = Knowledge.objects.current(now).filter(by_operator=True, text=checked(text, TEXT_LIMIT, "text")).first()
        if not same:
            return add(text, author=author, by_operator=True, now=now, expires_at=expires_at), True
    # A form that asks for a number of days gives a later end each time that it is sent.
    if expires_at not in (same.expires_at, same.expires_at and same.expires_at + (now - same.created_at)):
        raise Refused(f"{str(same).capitalize()} already says that, with another end. Edit it to change its end.")
    return same, False


def _add_lesson(entry: Knowledge, now: datetime) -> Knowledge:
    own = Knowledge.objects.filter(by_operator=False)
    untouched = own.in_force(now).filter(edited_by="")
    if same := next((old for old in untouched if gist(old.text) == gist(entry.text)), None):
        same.updated_at = now
        same.save()
        return same
    if own.filter(created_at__gt=now - timedelta(hours=1)).count() >= LESSONS_PER_HOUR:
        raise Refused(f"The agent may remember {LESSONS_PER_HOUR} new things an hour. This one was not kept.")
    entry.save()
    oldest = list(untouched.order_by("-updated_at", "-id").values_list("id", flat=True)[MOST_LESSONS:])
    own.filter(id__in=oldest).update(retired_at=now, retired_by=entry.author)
    return entry


def edit(entry: Knowledge, author: str, now: datetime, enforced: str = KEEP, **changes: Any) -> Knowledge:
    """An operator's. `changes` are `text` and `expires_at`.

    What enforces it is kept, with its new expiry, or ended. With `enforced` neither, new words are refused.
    """
    with locked():
        entry.refresh_from_db()
        if entry.state(now) in ("retired", "expired"):
            raise Refused(f"{str(entry).capitalize()} is {entry.state(now)}. Add a new entry.")
        text = checked(changes.get("text", entry.text), TEXT_LIMIT, "text")
        expires_at = to_come(changes.get("expires_at", entry.expires_at), now)
        if enforced not in (KEEP, END) and text != entry.text and (means := enforcement.enforcing(now).get(entry.pk)):
            raise Invalid(f"It is enforced: {' '.join(each.change for each in means)} Say whether to keep or end that.")
        if enforced == END:
            enforcement.end(entry, now)
        elif (text, expires_at) == (entry.text, entry.expires_at):
            return entry
        entry.text, entry.expires_at, entry.edited_by, entry.updated_at = text, expires_at, author[:NAME_LIMIT], now
        if entry.by_operator and not entry.waiting and (why := no_room(entry, now)):
            raise Refused(why)
        entry.save()
        _changed(entry, now)
        keep_up(now)
        entry.refresh_from_db()
    words_changed.send(Knowledge)
    return entry


def retire(entry: Knowledge, author: str, now: datetime) -> Knowledge:
    """What enforces it ends with it."""
    with locked():
        if Knowledge.objects.filter(pk=entry.pk, retired_at=None).update(
            retired_at=now, retired_by=author[:NAME_LIMIT]
        ):
            entry.refresh_from_db()
            _changed(entry, now)
            keep_up(now)
    words_changed.send(Knowledge)
    return entry


def _changed(entry: Knowledge, now: datetime) -> None:
    proposals.withdraw(entry.proposals.all(), now)  # They were for its old words.
    enforcement.follow(entry, now)


def keep_up(now: datetime) -> None:
    """Admit the feedback that now has room, oldest first, and withdraw proposals that are out of time."""
    proposals.lapse(now)
    for key in Knowledge.objects.current(now).filter(waiting=True).order_by("id").values_list("id", flat=True):
        with locked():
            if not no_room(Knowledge.objects.get(pk=key), now):
                Knowledge.objects.filter(pk=key).update(waiting=False)


def directives(now: datetime) -> list[Knowledge]:
    """The operator's, in force, oldest first."""
    return list(Knowledge.objects.in_force(now).filter(by_operator=True).order_by("id"))


def lessons(now: datetime) -> list[Knowledge]:
    """The agent's, in force, the latest first."""
    return list(Knowledge.objects.in_force(now).filter(by_operator=False).order_by("-updated_at", "-id"))


def no_room(entry: Knowledge, now: datetime) -> str:
    """Why this directive does not fit beside the others."""
    others = [other for other in directives(now) if other.pk != entry.pk]
    if len(others) >= MOST_DIRECTIVES:
        return f"There are already {MOST_DIRECTIVES} directives, which is the limit. Retire one, or merge two."
    free = DIRECTIVE_TOKENS - sum(map(tokens, others))
    if tokens(entry) > free:
        return (
            f"The limit for all directives together is {DIRECTIVE_TOKENS:,} tokens. This one takes about "
            f"{tokens(entry):,}, and {free:,} are free. Shorten it, or retire another."
        )
    return ""


def tokens(entry: Knowledge) -> int:
    """A high estimate for its line: outside plain Latin letters, a small model may spend a token on every byte."""
    data = (one_line(entry.text, 2 * TEXT_LIMIT) + entry.about).encode()
    letters = len(re.findall(rb"[A-Za-z ]", data))
    return LINE_TOKENS + LINE_TOKENS // 2 * bool(entry.about) + math.ceil(LETTER_TOKENS * letters) + len(data) - letters


def on_feedback(
    text: str,
    author: str,
    now: datetime,
    alert: Alert | None = None,
    others: Sequence[Alert] = (),
    joins: bool = False,
    **signal: Any,
) -> str | None:
    """Receives `operator_spoke`, and says what became of it. Why one action was rejected is no standing directive."""
    if not alert:
        return None
    # A cause that keeps returning, and gets the same words each time, must not fill the directives.
    alike = Knowledge.objects.current(now).filter(text=text, by_operator=True)
    same = alike.filter(alert__key=alert.key).first() or (alike.filter(expires_at=None).first() if joins else None)
    entry = same or add(text, author=author, by_operator=True, now=now, alert=alert)
    if joins and entry.alert:
        _widen(entry, [each for each in (alert, *others) if each.key != entry.alert.key], now)
    if entry.waiting:
        return f"Your feedback is kept as {entry}, but is not in force until there is room. {no_room(entry, now)}"
    return f"Your feedback is now {entry}."


def _widen(entry: Knowledge, alerts: Sequence[Alert], now: datetime) -> None:
    """Words like "ignore this" mean little alone, so the directive quotes each alert, as far as there is room."""
    for alert in alerts:
        if (about := one_line(alert.text, ABOUT_LIMIT)) in entry.about or entry.about.endswith(MORE_ALERTS):
            continue
        fits = len(entry.about) + len(about) < ALL_ABOUT_LIMIT
        entry.about += f" | {about}" if fits else MORE_ALERTS
        if not entry.waiting and no_room(entry, now):
            break
        entry.save(update_fields=["about"])
        words_changed.send(Knowledge)
