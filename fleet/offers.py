"""Searching for offers, within Vast.ai's daily quota."""

from contextlib import suppress
from datetime import datetime, timedelta

import vast
from fleet.models import Offer, Record, current_policy, locked
from fleet.outside import Outside
from fleet.rules.policy import Policy, parse_filter

FRESH = timedelta(minutes=4)
USABLE = timedelta(minutes=30)
SEARCH_ROWS = 64
PROVEN_MACHINES = 24
PROVEN_PROOFS = 20


def search(outside: Outside, query: vast.Query, *, urgent: bool = False, limit: int = SEARCH_ROWS) -> list[vast.Offer]:
    """Raises VastError."""
    disk = current_policy().disk_gb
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
    query = parse_filter(policy.offer_filter)
    try:
        found = {offer.id: offer for offer in search(outside, query)}
    except vast.QuotaExceeded:
        if earlier := stored(policy, outside.clock.now()):
            return earlier
        raise
    # A capped search can hide the very machines that we know to be good.
    listed = {offer.machine_id for offer in found.values()}
    proven = Record.objects.filter(proofs__gte=PROVEN_PROOFS).exclude(machine__in=listed).order_by("-proofs")
    if ids := list(dict.fromkeys(proven.values_list("machine_id", flat=True)[:PROVEN_MACHINES])):
        by_id = vast.Query.parse(f"machine_id in [{','.join(map(str, ids))}]")
        with suppress(vast.VastError):
            found |= {offer.id: offer for offer in search(outside, query & by_id, limit=len(ids))}
    return list(found.values())


def stored(policy: Policy, now: datetime) -> list[vast.Offer]:
    return [row.typed() for row in Offer.objects.filter(seen_at__gte=now - USABLE, disk_gb=policy.disk_gb)]


def find(outside: Outside, offer_id: int) -> vast.Offer | None:
    """One offer at its present price, or None if it is not on the market. Raises VastError."""
    fresh = Offer.objects.filter(seen_at__gte=outside.clock.now() - FRESH, disk_gb=current_policy().disk_gb)
    if row := fresh.filter(id=offer_id).first():
        return row.typed()
    return next(iter(search(outside, vast.Query.parse(f"id={offer_id}"), urgent=True, limit=1)), None)
