"""Searching for offers, within Vast.ai's daily quota."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

import vast
from fleet.clients import Outside
from fleet.models import Offer, Record, Search, current_policy, locked
from fleet.models.fields import storable
from fleet.rules import shopping
from fleet.rules.policy import Policy, parse_filter
from vast.client import with_defaults

FRESH = timedelta(minutes=4)
USABLE = timedelta(minutes=30)
REUSED = timedelta(minutes=20)  # The quota gains shopping.MOST_ROWS rows in this time.
SAMPLE_FRESH, SAMPLE_USABLE = timedelta(hours=6), timedelta(days=2)
# Browsing stops while this much quota is left, so that it never takes the plan's next searches.
KEPT_FOR_PLANNING = shopping.MOST_ROWS
# These prefixes mark the stored query of a search that no operator made.
PLAN, SAMPLE = "plan: ", "sample: "


def search(
    outside: Outside, query: vast.Query, *, urgent: bool = False, limit: int = shopping.ROWS, disk_gb: int = 0
) -> list[vast.Offer]:
    """Raises VastError."""
    disk = disk_gb or current_policy().disk_gb
    found = outside.vast.search(query, disk_gb=disk, limit=limit, urgent=urgent)
    now = outside.clock.now()
    rows = [
        Offer(id=offer.id, machine_id=offer.machine_id, row=offer.row, disk_gb=disk, seen_at=now) for offer in found
    ]
    with locked():
        samples = Search.objects.filter(query__startswith=SAMPLE).values_list("offer_ids", flat=True)
        Offer.objects.filter(seen_at__lt=now - USABLE).exclude(id__in=[id for ids in samples for id in ids]).delete()
        Offer.objects.bulk_create(
            rows, update_conflicts=True, unique_fields=["id"], update_fields=["machine_id", "row", "disk_gb", "seen_at"]
        )
    return found


def for_planning(outside: Outside) -> list[vast.Offer]:
    """The offers that match offer_filter. A short quota falls back on earlier searches. Raises VastError."""
    query, now = parse_filter(current_policy().offer_filter), outside.clock.now()
    # A plan that searched in every cycle would soon have quota only for the cheapest page, and leave none for browsing.
    short = _ready_at(outside, 2 * shopping.MOST_ROWS) > now
    if short and (earlier := _recall(query, now, REUSED, PLAN)) is not None:
        return earlier
    try:
        return _gather(outside, query, PLAN)
    except vast.QuotaExceeded:
        if earlier := _matching(query, now):
            return earlier
        raise


def browse(outside: Outside, query: vast.Query) -> tuple[list[vast.Offer], str]:
    """Offers for an operator, and a warning if they are not fresh. Raises VastError."""
    now = outside.clock.now()
    if (earlier := _recall(query, now, FRESH)) is not None:
        return earlier, ""
    if (ready := _ready_at(outside)) <= now:
        try:
            return _gather(outside, query), ""
        except vast.QuotaExceeded as error:
            ready = error.retry_at
    until = f"{timezone.localtime(ready):%H:%M %Z}"
    warning = f"The search quota is short until {until}, so these are only offers that earlier searches found."
    return _matching(query, now), warning


def sample(outside: Outside, query: vast.Query) -> list[vast.Offer] | None:
    """Offers to count, which may be hours old. If no search can be made, returns an older sample or None."""
    now = outside.clock.now()
    if (earlier := _recall(query, now, SAMPLE_FRESH, SAMPLE)) is not None:
        return earlier
    if _ready_at(outside) <= now:
        with suppress(vast.VastError):
            return _gather(outside, query, SAMPLE)
    return _recall(query, now, SAMPLE_USABLE, SAMPLE)


def _ready_at(outside: Outside, rows: int = shopping.MOST_ROWS) -> datetime:
    """When the quota has this many rows, besides those kept for the plan."""
    return outside.vast.budget.usage(outside.clock.now()).ready_at(rows + KEPT_FOR_PLANNING)


def _gather(outside: Outside, query: vast.Query, purpose: str = "") -> list[vast.Offer]:
    """Makes the searches that the query needs, and stores what they found for `_recall`."""
    now = outside.clock.now()

    def narrowed(wanted: shopping.Search) -> list[vast.Offer]:
        if not wanted.conditions:
            return search(outside, query, limit=wanted.rows)
        narrow = query & vast.Query.parse(wanted.conditions)
        with suppress(vast.VastError):  # The first search is enough to go on with.
            return search(outside, narrow, limit=wanted.rows)
        return _matching(narrow, now)

    rates = Record.objects.values_list("machine_id", "measured")
    proven = [] if purpose == SAMPLE else shopping.worth_asking_for(rates)
    found, asked = shopping.gather(narrowed, current_policy(), proven), _asked(query, purpose)
    with locked():
        expired = Q(at__lt=now - SAMPLE_USABLE) | (Q(at__lt=now - USABLE) & ~Q(query__startswith=SAMPLE))
        Search.objects.filter(expired | Q(**asked)).delete()
        Search.objects.create(**asked, offer_ids=[offer.id for offer in found], at=now)
    return found


def _recall(query: vast.Query, now: datetime, within: timedelta, purpose: str = "") -> list[vast.Offer] | None:
    """What the same search found, if it was made that recently, less what we have rented since."""
    asked = _asked(query, purpose)
    if not (earlier := Search.objects.filter(**asked, at__range=(now - within, now)).first()):
        return None
    return [row.typed() for row in Offer.objects.filter(id__in=earlier.offer_ids, disk_gb=asked["disk_gb"])]


def _asked(query: vast.Query, purpose: str) -> dict[str, Any]:
    text = f"{purpose}{query}"
    return {"query": storable(text, len(text)), "disk_gb": current_policy().disk_gb}


def _matching(query: vast.Query, now: datetime) -> list[vast.Offer]:
    return list(filter(with_defaults(query).matches, stored(current_policy(), now)))


def stored(policy: Policy, now: datetime) -> list[vast.Offer]:
    return [row.typed() for row in Offer.objects.filter(seen_at__gte=now - USABLE, disk_gb=policy.disk_gb)]
