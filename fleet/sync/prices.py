"""A rental's price is fixed when it is rented, so a listing that shows a higher one is doubted."""

from dataclasses import replace

import vast
from fleet.models import Instance
from fleet.models.instances import Shown
from fleet.rules.policy import PRICE_TOLERANCE
from fleet.rules.state import BORNE_OUT_AFTER

# A confirmed rise to at most this many times the agreed price is accepted. Above that, the instance is stopped.
FAR = 1.5
MOST_PER_GB = 0.2  # dollars; three times the dearest host that we know of


def weigh(instance: Instance, row: vast.Instance) -> Shown:
    """Take the prices that can be believed. Returns what was last shown, with the doubts brought up to date."""
    last, first_sight = instance.shown, not instance.shown_at
    if not instance.ours and instance.dph and (row.dph or 0) > FAR * instance.dph:
        return last  # Ignore the jump, or the rental could be adopted at a false price.
    agreed = (last.risen_from or instance.dph) if instance.ours else 0
    if row.dph and (not agreed or ((first_sight or last.risen_from) and _within(PRICE_TOLERANCE, row.dph, agreed))):
        instance.dph, last = row.dph, replace(last, risen_from=None)
    dearer = row.dph if row.dph and row.dph > instance.dph * PRICE_TOLERANCE else None
    # A row with no price neither confirms the last claim nor withdraws it.
    claims = last.claims + 1 if dearer else 0 if row.dph else last.claims
    if dearer and _within(FAR, dearer, agreed) and (first_sight or claims >= BORNE_OUT_AFTER):
        instance.dph, claims, last = dearer, 0, replace(last, risen_from=agreed)
    disk = row.disk_dph
    if disk is not None and (
        not (agreed and instance.disk_dph) or (first_sight and _within(FAR, disk, instance.disk_dph))
    ):
        instance.disk_dph = min(instance.dph, disk)
    if not instance.download_per_gb and (row.download_per_gb or 0) <= MOST_PER_GB:
        instance.download_per_gb = row.download_per_gb or 0
    return replace(last, claimed_dph=(dearer or last.claimed_dph) if claims else None, claims=claims)


def _within(times: float, price: float, agreed: float) -> bool:
    return agreed / times <= price <= agreed * times
