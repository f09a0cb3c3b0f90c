"""A rental's price is fixed when it is rented, so a listing that shows a higher one is doubted."""

import vast
from fleet.models import Instance
from fleet.rules.policy import PRICE_TOLERANCE
from fleet.rules.state import BORNE_OUT_AFTER

# Up to this many times the agreed price, a rise that is borne out becomes its price. Beyond, the instance is stopped.
FAR = 1.5
MOST_PER_GB = 0.2  # dollars; three times the dearest host that we know of


def weigh(instance: Instance, row: vast.Instance) -> tuple[float | None, int]:
    """Take the prices that can be believed. Returns the one in doubt, and how many listings in a row have shown it."""
    first_sight = not instance.shown_at or not instance.ours or not instance.dph
    agreed = instance.dph if instance.ours else 0
    dearer = row.dph if agreed and row.dph and row.dph > agreed * PRICE_TOLERANCE else None
    # A reply that lacks the figure neither bears the last one out nor takes it back.
    claims = instance.shown.claims + 1 if dearer else 0 if row.dph else instance.shown.claims
    near = bool(row.dph and agreed / FAR <= row.dph <= agreed * FAR)
    if row.dph and (not agreed or (near and (first_sight or claims >= BORNE_OUT_AFTER))):
        instance.dph, claims = row.dph, 0
    if row.disk_dph is not None and (not agreed or not instance.disk_dph or (first_sight and near)):
        instance.disk_dph = min(instance.dph, row.disk_dph)
    if not instance.download_per_gb and (row.download_per_gb or 0) <= MOST_PER_GB:
        instance.download_per_gb = row.download_per_gb or 0
    return (dearer or instance.shown.claimed_dph) if claims else None, claims
