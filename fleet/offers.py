"""Searching for offers, within Vast.ai's daily quota."""

from contextlib import suppress
from datetime import datetime, timedelta

import vast
from fleet.models import Offer, Record, Search, current_policy, locked
from fleet.models.fields import storable
from fleet.outside import Outside
from fleet.rules import shopping
from fleet.rules.policy import Policy, parse_filter

FRESH = timedelta(minutes=4)
USABLE = timedelta(minutes=30)
# Browsing stops while this much quota is left, so that it never takes the plan's next searches.
KEPT_FOR_PLANNING = 2 * shopping.MOST_ROWS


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
        Offer.objects.filter(seen_at__lt=now - USABLE).delete()
        Offer.objects.bulk_create(
            rows, update_conflicts=True, unique_fields=["id"], update_fields=["machine_id", "row", "disk_gb", "seen_at"]
        )
    return found


def for_planning(outside: Outside) -> list[vast.Offer]:
    """What matches offer_filter. If the quota is short it falls back on the last search; else it raises VastError."""
    policy = current_policy()
    try:
        return _gather(outside, parse_filter(policy.offer_filter))
    except vast.QuotaExceeded:
        if earlier := stored(policy, outside.clock.now()):
            return earlier
        raise


def browse(outside: Outside, query: vast.Query) -> tuple[list[vast.Offer], str]:
    """Offers for an operator, and a warning if they are not fresh. Raises VastError."""
    policy, now = current_policy(), outside.clock.now()
    text = str(query)
    asked = {"query": storable(text, len(text)), "disk_gb": policy.disk_gb}
    if earlier := Search.objects.filter(**asked, at__range=(now - FRESH, now)).first():
        return [offer for offer in stored(policy, now) if offer.id in earlier.offer_ids], ""
    ready = outside.vast.budget.usage(now).ready_at(shopping.ROWS + KEPT_FOR_PLANNING)
    if ready <= now:
        try:
            found = _gather(outside, query)
        except vast.QuotaExceeded as error:
            ready = error.retry_at
        else:
            Search.objects.filter(at__lt=now - FRESH).delete()
            Search.objects.create(**asked, offer_ids=[offer.id for offer in found], at=now)
            return found, ""
    warning = (
        f"The search quota is short until {ready:%H:%M} UTC, so these are only offers that earlier searches found."
    )
    return [offer for offer in stored(policy, now) if query.matches(offer)], warning


def _gather(outside: Outside, query: vast.Query) -> list[vast.Offer]:
    def narrowed(wanted: shopping.Search) -> list[vast.Offer]:
        if not wanted.conditions:
            return search(outside, query, limit=wanted.rows)
        with suppress(vast.VastError, vast.QueryError):  # The first search is enough to go on with.
            return search(outside, query & vast.Query.parse(wanted.conditions), limit=wanted.rows)
        return []

    proven = shopping.worth_asking_for(Record.objects.values_list("machine_id", "measured"))
    return shopping.gather(narrowed, current_policy(), proven)


def stored(policy: Policy, now: datetime) -> list[vast.Offer]:
    return [row.typed() for row in Offer.objects.filter(seen_at__gte=now - USABLE, disk_gb=policy.disk_gb)]


def find(outside: Outside, offer_id: int, disk_gb: int = 0) -> vast.Offer | None:
    """One offer at its present price, or None if it is not on the market. Raises VastError."""
    disk_gb = disk_gb or current_policy().disk_gb
    fresh = Offer.objects.filter(seen_at__gte=outside.clock.now() - FRESH, disk_gb=disk_gb)
    if row := fresh.filter(id=offer_id).first():
        return row.typed()
    return next(iter(search(outside, vast.Query.parse(f"id={offer_id}"), urgent=True, limit=1, disk_gb=disk_gb)), None)
