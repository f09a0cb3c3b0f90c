"""What happened to an instance, on a machine or in a period, for the console, the admin and the API."""

from collections.abc import Mapping
from datetime import datetime, tzinfo

from django.db.models import Q, QuerySet, Subquery
from django.http import HttpResponse

from fleet.models import Action, Instance
from fleet.operator import periods
from fleet.operator.input_checks import LARGEST_ID, Invalid
from fleet.operator.periods import DAY, Period
from fleet.readouts.spreadsheets import download

FILTERS = ("instance_id", "machine_id", "since", "until")
COLUMNS = (
    *("id", "kind", "outcome", "withdrawn", "instance_id", "machine_id", "offer_id", "actor", "author", "cause"),
    *("reason", "rule", "verdict", "result", "decided_by", "count"),
)


def narrowed(
    actions: QuerySet[Action], instance_id: int | None, machine_id: int | None, period: Period
) -> QuerySet[Action]:
    """The ids are Vast.ai's."""
    if instance_id:
        # A launch is stored before Vast.ai has given its instance an id.
        made = Subquery(Instance.objects.filter(vast_id=instance_id).order_by().values("id"))
        actions = actions.filter(Q(vast_id=instance_id) | Q(instance=made))
    if machine_id:
        # An order that is refused because its instance has ended names no machine.
        rentals = Instance.objects.filter(machine=machine_id).values("vast_id")
        actions = actions.filter(Q(machine_id=machine_id) | Q(machine_id=None, vast_id__in=rentals))
    if period.start > periods.EARLIEST:
        # One row stands for a request that was repeated, perhaps all night.
        actions = actions.filter(Q(created_at__gte=period.start) | Q(count__gt=1, updated_at__gte=period.start))
    return actions.filter(created_at__lt=period.end) if period.end < periods.LATEST else actions


def as_csv(actions: QuerySet[Action], zone: tzinfo) -> HttpResponse:
    fields = ["vast_id" if name == "instance_id" else name for name in COLUMNS]
    table = (
        [*(at.astimezone(zone).isoformat(timespec="seconds") for at in (created, updated)), *rest]
        for created, updated, *rest in actions.values_list("created_at", "updated_at", *fields).iterator()
    )
    return download("actions", ["created_at", "updated_at", *COLUMNS], table)


def as_typed(actions: QuerySet[Action], typed: Mapping[str, str], zone: tzinfo, now: datetime) -> QuerySet[Action]:
    """Narrowed by a page's FILTERS. Raises Invalid."""
    period = periods.times(typed.get("since", ""), typed.get("until", ""), zone, now)
    return narrowed(actions, typed_id(typed, "instance"), typed_id(typed, "machine"), period)


def typed_id(typed: Mapping[str, str], noun: str) -> int | None:
    """It may be pasted as the pages show it, like "instance 123". Raises Invalid."""
    text = typed.get(f"{noun}_id", "").strip()
    digits = text.lower().removeprefix(noun).strip().removeprefix("#")
    if text and not (digits.isdecimal() and len(digits) < 20 and 0 < int(digits) <= LARGEST_ID):
        raise Invalid(f"{text[:40]!r} is not the id of a Vast.ai {noun}. An id is a whole number above 0.")
    return int(digits) if text else None


def shortcuts(typed: Mapping[str, str], zone: tzinfo, now: datetime) -> list[periods.Shortcut]:
    spans = {
        "Any time": ("", ""),
        "Last night": ("yesterday 18:00", "today 08:00"),
        "Today": ("today", "today"),
        "Yesterday": ("yesterday", "yesterday"),
        "Last 7 days": (str(now.astimezone(zone).date() - 6 * DAY), ""),
    }
    return periods.shortcuts(spans, typed)
