"""Looks up the present state of an offer that an operator or the model chose. Its id and price may have changed."""

from dataclasses import dataclass, replace
from typing import Self

import vast
from fleet.clients import Outside
from fleet.machines import offers
from fleet.models import Offer, current_policy
from fleet.operator.input_checks import Refused
from fleet.rules.policy import PRICE_TOLERANCE, parse_filter
from vast.client import with_defaults

ROWS = 8  # A machine seldom has more slices of one size.
ROUNDING = 0.00005  # Pages carry a price with four decimals.
VETTED = vast.Query.parse("verified=true external=false")


class Dearer(Refused):
    def __init__(self, agreed: float, offer: vast.Offer) -> None:
        super().__init__(f"Its price has risen from ${agreed:.4f} to ${offer.dph:.4f} an hour.")
        self.offer = offer


@dataclass(frozen=True, slots=True)
class Choice:
    """An offer as the operator saw it. A field that is zero or empty is unknown."""

    offer_id: int
    machine_id: int = 0
    num_gpus: int = 0
    dph: float = 0
    gpu_name: str = ""
    vetted: bool = True

    @classmethod
    def of(cls, offer: vast.Offer) -> Self:
        return cls(offer.id, offer.machine_id, offer.num_gpus, offer.dph, offer.gpu_name, VETTED.matches(offer))

    def __str__(self) -> str:
        return f"{self.offer_id}:{self.machine_id}:{self.num_gpus}:{self.dph:.4f}"


def look_up(outside: Outside, choice: Choice, disk_gb: int = 0) -> vast.Offer:
    """The offer to rent, from a new search. Raises Dearer, Refused if it has gone, and VastError."""
    policy = current_policy()
    choice, allowed = _completed(choice, disk_gb or policy.disk_gb), with_defaults(parse_filter(policy.offer_filter))
    # An id can change between searches, so a known slice is searched for by its machine and GPU count.
    text = f"machine_id={choice.machine_id} num_gpus={choice.num_gpus}" if choice.num_gpus else f"id={choice.offer_id}"
    if not (choice.vetted and set(VETTED.conditions) <= set(allowed.conditions)):
        text += " verified=any external=any"
    rows = ROWS if choice.num_gpus else 1
    found = offers.search(outside, vast.Query.parse(text), urgent=True, limit=rows, disk_gb=disk_gb)
    alike = [offer for offer in found if choice.gpu_name in ("", offer.gpu_name)]
    if not alike:
        disk = f" with {disk_gb} GB of disk" if disk_gb else ""
        raise Refused(f"Offer {choice.offer_id} is not on the market{disk}.")
    for offer in sorted(alike, key=lambda offer: (offer.id != choice.offer_id, offer.dph)):
        # An offer under another id is not the one that was clicked, so it gets no tolerance on its price.
        most = choice.dph * (PRICE_TOLERANCE if offer.id == choice.offer_id else 1) + ROUNDING
        if not choice.dph or offer.dph <= most:
            return offer
    raise Dearer(choice.dph, min(alike, key=lambda offer: offer.dph))


def to_show(outside: Outside, choice: Choice) -> vast.Offer:
    """The offer to show for confirmation, at any price. A recent search will do. Raises Refused and VastError."""
    recent = Offer.objects.filter(seen_at__gte=outside.clock.now() - offers.FRESH, disk_gb=current_policy().disk_gb)
    if row := recent.filter(id=choice.offer_id).first():
        return row.typed()
    try:
        return look_up(outside, choice)
    except Dearer as risen:
        return risen.offer


def _completed(choice: Choice, disk_gb: int) -> Choice:
    """Fills in the choice from the offer that we last stored under its id, including the price if none was given."""
    if choice.gpu_name or not (row := Offer.objects.filter(id=choice.offer_id).first()):
        return choice
    offer = row.typed()
    return replace(Choice.of(offer), dph=choice.dph or offer.dph + offer.disk_dph * (disk_gb / row.disk_gb - 1))
