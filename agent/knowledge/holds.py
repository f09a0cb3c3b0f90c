"""Holds: the only way to keep the rules from a needed step for more than 30 minutes."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from agent.knowledge import entries
from agent.models import Hold
from agent.text import clean
from fleet.models import locked
from fleet.operator import alerts
from fleet.operator.input_checks import NAME_LIMIT, Refused
from fleet.rules.concerns import Concern, Severity
from fleet.rules.limits import ROUNDING
from fleet.rules.words import counted, span
from fleet.signals import words_changed

ALERT = "hold"  # its key, and its source
HOUR = timedelta(hours=1)
MOST_HOURS = 24
RENEWS_WITHIN = 6 * HOUR  # A hold that follows another on its step this soon takes over its costs.
GRACE = timedelta(minutes=30)  # Past its end, the step still waits for a cycle.
MOST_DOLLARS, MOST_WAIT_HOURS = 5.0, 1.0
REASON_LIMIT, NAMED = 300, 3


def place(step: str, name: str, hours: float, reason: str, now: datetime) -> Hold:
    """Raises Refused."""
    with locked():
        entry = entries.get(name, now)
        name = entries.name_of(entry)
        if lifted := Hold.objects.filter(entry=name).exclude(lifted_by="").first():
            raise Refused(f"{lifted.lifted_by} has lifted a hold on {name}, so none can be set on it again.")
        until = min(filter(None, (now + HOUR * min(hours, MOST_HOURS), entries.end_of(entry))))
        hold = Hold(step=step, entry=name, reason=clean(reason, REASON_LIMIT), created_at=now, until=until)
        lately = now - RENEWS_WITHIN
        if last := Hold.objects.filter(Q(ended_at=None, until__gt=lately) | Q(ended_at__gt=lately), step=step).first():
            hold.dph, hold.dollars, hold.waited_hours = last.dph, last.dollars, last.waited_hours
        end([step], now)
        hold.save()
    return hold


def end(held: Collection[str], now: datetime) -> int:
    """The agent's own doing. Unlike a lift, it bars no later hold."""
    return Hold.objects.in_force(now).filter(step__in=held).update(ended_at=now)


def lift(hold: Hold, author: str, now: datetime) -> str:
    """With every other hold on its entry, even one that has renewed it since the page was drawn."""
    with locked():
        lifted = Hold.objects.in_force(now).filter(entry=hold.entry).update(ended_at=now, lifted_by=author[:NAME_LIMIT])
        Hold.objects.filter(pk=hold.pk, lifted_by="").update(lifted_by=author[:NAME_LIMIT])
        keep_alert(now)
    words_changed.send(Hold)
    done = f"Lifted {counted(lifted, 'hold')}. The rules act in the next cycle" if lifted else "It had ended"
    return f"{done}, and the agent can set no other on {hold.entry}."


def in_force(now: datetime) -> list[Hold]:
    """Oldest first. Each ends with its entry."""
    found = list(Hold.objects.in_force(now).order_by("id"))
    standing = entries.standing({hold.entry for hold in found}, now) if found else {}
    return [hold for hold in found if hold.entry in standing]


def steps(now: datetime) -> set[str]:
    return {hold.step for hold in in_force(now)}


def kept_instances(now: datetime, **signal: object) -> set[int]:
    return {int(number) for step in steps(now) if (number := step.removeprefix("remove instance ")).isdecimal()}


def just_lifted(now: datetime) -> set[str]:
    """The steps that an operator wants taken."""
    return set(Hold.objects.exclude(lifted_by="").filter(ended_at__gt=now - HOUR).values_list("step", flat=True))


def charge(savings: Mapping[str, float], waiting: str, since: datetime, now: datetime) -> None:
    """Each needed step would bring its `savings` an hour, and work waits for `waiting`.

    One that has run out since the last cycle counts too, or short holds could be renewed for ever at no cost.
    """
    if not (counted_holds := list(Hold.objects.in_force(since))):
        return
    for hold in counted_holds:
        hours = max(0, (min(now, hold.until + GRACE) - max(since, hold.created_at)) / HOUR)
        hold.dph = savings.get(hold.step, 0)
        hold.dollars += hold.dph * hours
        hold.waited_hours += hours * (hold.step == waiting)
        hold.save(update_fields=["dph", "dollars", "waited_hours"])
    Hold.objects.in_force(now).exclude(pk__in=[hold.pk for hold in in_force(now)]).update(ended_at=now)


def keep_alert(now: datetime) -> None:
    alerts.sync(_concerns(in_force(now)), ALERT, now)


def describe(held: list[Hold]) -> str:
    """Of holds on one entry."""
    named = ", ".join(hold.step for hold in held[:NAMED]) + f" and {len(held) - NAMED} more" * (len(held) > NAMED)
    until = timezone.localtime(max(hold.until for hold in held))
    return f"The plan would {named}, which the agent holds back for {held[0].entry} until {until:%d %b %H:%M %Z}."


def cost(held: list[Hold]) -> str:
    dph, dollars = sum(hold.dph for hold in held), sum(hold.dollars for hold in held)
    waited = max(hold.waited_hours for hold in held)
    text = f"That costs ${dph:.2f}/h, and ${dollars:.2f} so far."
    if waited:
        return f"{text} It has left work waiting for {span(waited * HOUR)}."
    if dph:
        return text
    if all(hold.step.startswith("remove") for hold in held):
        return f"It has cost ${dollars:.2f} so far, and costs nothing while the plan does not ask for that."
    return f"{text} It may leave work waiting."


def by_entry(held: list[Hold]) -> list[list[Hold]]:
    return [[hold for hold in held if hold.entry == name] for name in dict.fromkeys(hold.entry for hold in held)]


def _concerns(held: list[Hold]) -> Iterator[Concern]:
    """By their sum, since ten cheap holds cost as much as a dear one."""
    if sum(hold.dollars for hold in held) >= MOST_DOLLARS or any(
        h.waited_hours + ROUNDING >= MOST_WAIT_HOURS for h in held
    ):
        what = " ".join(map(describe, by_entry(held)[:NAMED]))
        yield Concern(ALERT, Severity.WARNING, f"{what} {cost(held)} One click on the dashboard lifts a hold.")
