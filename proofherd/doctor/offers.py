"""Checks what the plan's first search gives. With its two one-row searches it spends at most 66 rows of the quota.

Only when offer_filter leaves few offers does it spend more, on the sample that says why.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf

import vast
from fleet.clients import connect
from fleet.machines import scarcity
from fleet.machines.offers import KEPT_FOR_PLANNING
from fleet.models import current_policy
from fleet.rules.policy import parse_filter
from fleet.rules.shopping import ROWS
from fleet.rules.words import counted
from proofherd.doctor.findings import Result, Status, named, unless
from vast import fields
from vast.client import with_defaults
from vast.rows import LAST_TIMESTAMP, number

HOURS_A_MONTH = 720
PRICE_TOLERANCE = 0.001  # $/h
# The fields that price and rank an offer: the unit that we take each to be in, and the values that fit it.
UNITS = {
    "gpu_ram": ("MB", 1000, 1e6),
    "cpu_ram": ("MB", 1000, 1e8),
    "cpu_cores_effective": ("vCPUs", 1, 4096),
    "compute_cap": ("compute capability × 100", 100, 1e4),
    "inet_down": ("Mbit/s", 0, 1e6),
    "inet_down_cost": ("$/GB", 0, 0.5),
    "inet_up_cost": ("$/GB", 0, 0.5),
    "reliability": ("a fraction", 0, 1),
    "end_date": ("Unix seconds", 1e9, LAST_TIMESTAMP),
}


class Sample:
    """One sample of offers. `search` fetches it, and the other checks judge it."""

    def __init__(self) -> None:
        self.query, self.disk_gb, self.sent = vast.Query(), 0, 0
        self.found: list[vast.Offer] = []

    def search(self) -> Result:
        outside, policy = connect(), current_policy()
        now, self.query, self.disk_gb = outside.clock.now(), parse_filter(policy.offer_filter), policy.disk_gb
        if (ready := outside.vast.budget.usage(now).ready_at(ROWS + KEPT_FOR_PLANNING)) > now:
            return Status.WARNING, f"What is left of the quota is kept for the plan. Try after {ready:%H:%M} UTC."
        try:
            rows = outside.vast.sample(self.query, disk_gb=self.disk_gb, limit=ROWS)
        except (vast.QuotaExceeded, vast.RateLimited) as error:
            return Status.WARNING, f"{error} Try later, and stop whatever else searches on this account."
        except vast.VastError as error:
            return Status.FAILED, f"{error} Nothing can be rented. Give the key the scope misc, and check offer_filter."
        if not rows:
            why = scarcity.explain(outside, self.query, 0)
            return Status.WARNING, f"No offer matches offer_filter, so nothing can be rented. Loosen it. {why}".strip()
        for row in rows:
            with suppress(ValueError):
                self.found.append(vast.parse_offer(row))
        self.sent = len(rows)
        if not self.found:
            return (
                Status.FAILED,
                "No row has an id, a machine, a GPU and a price. Check VAST_URL, or upgrade Proofherd.",
            )
        return Status.OK, f"offer_filter finds {counted(self.sent, 'row')}."

    def offers(self) -> Result:
        return unless(self._oddities(), "Their fields and units are as expected.")

    def _oddities(self) -> Iterator[str]:
        if unusable := self.sent - len(self.found):
            yield f"Left out for want of an id, a machine, a GPU or a price: {counted(unusable, 'row')}."
        odd = []
        for name, (unit, least, most) in UNITS.items():
            values = [number(offer.row.get(name, fields.read(offer, name))) for offer in self.found]
            if 2 * sum(value is not None and least <= value <= most for value in values) < len(values):
                odd.append(f"{name} ({unit})")
        if odd:
            yield f"Most lack, or have another unit for, {named(odd)}. Costs and ranking may be off: use mode=approve."
        if names := [offer.gpu_name for offer in self.found if "_" in offer.gpu_name]:
            yield f"GPU names have underscores ({named(names)}), so nominal_rates and gpu_name filters miss them."

    def prices(self) -> Result:
        formula = f"dph_base + storage_cost × {self.disk_gb} GB / {HOURS_A_MONTH}"
        if wrong := [offer for offer in self.found if abs(offer.dph - self._price(offer)) > PRICE_TOLERANCE]:
            return Status.WARNING, (
                f"dph_total is not {formula} for {len(wrong)} of {len(self.found)}, such as offer {wrong[0].id}. "
                "A rental that costs clearly more than its offer is replaced: compare the two on a trial rental."
            )
        return Status.OK, f"dph_total is {formula}."

    def _price(self, offer: vast.Offer) -> float:
        base, storage = number(offer.row.get("dph_base")), number(offer.row.get("storage_cost"))
        return inf if base is None or storage is None else base + storage * self.disk_gb / HOURS_A_MONTH

    def filter(self) -> Result:
        fit = {offer.id for offer in self.found if with_defaults(self.query).matches(offer)}
        fine = f"Vast.ai honours it, and {'at least ' * self._held_back}{counted(len(fit), 'offer')} can be rented."
        status, text = unless(self._lapses(len(fit)), fine)
        why_few = "" if self._held_back else scarcity.explain(connect(), self.query, len(fit))
        return status, f"{text} {why_few}".strip()

    @cached_property
    def _held_back(self) -> bool:
        """Whether more offers match than Vast.ai sent, as far as we can tell."""
        if self.sent >= ROWS:
            return True
        seen = {offer.machine_id for offer in self.found}
        rest = self.query & vast.Query.parse(f"machine_id notin [{','.join(map(str, seen))}]")
        return bool(connect().vast.search(rest, disk_gb=self.disk_gb, limit=1))

    def _lapses(self, fit: int) -> Iterator[str]:
        broken: Counter[str] = Counter()
        for offer in self.found:
            # Vast.ai's price filter may leave the disk out, so an offer passes with either price.
            views = offer, replace(offer, dph=offer.dph - offer.disk_dph)
            for condition in with_defaults(self.query).conditions:
                broken[condition.text] += not any(vast.Query((condition,)).matches(view) for view in views)
        if ignored := +broken:
            yield (
                f"Vast.ai sent rows that fail {named(ignored)}. Proofherd drops them, but they crowd out others. "
                "Add conditions that Vast.ai does honour to offer_filter."
            )
        if not fit:
            yield "No row passes it with the disk priced in. Loosen offer_filter."
        asked = {condition.name for condition in self.query.conditions}
        if unseen := [name for name in asked if all(fields.read(offer, name) is None for offer in self.found)]:
            yield f"No row shows {named(unseen)}, so that cannot be checked again here. Check its spelling."

    def look_up(self) -> Result:
        offer = self.found[-1]  # the dearest is the least likely to be rented meanwhile
        query = vast.Query.parse(f"id={offer.id} machine_id in [{offer.machine_id}]")
        if connect().vast.search(query, disk_gb=self.disk_gb, limit=1):
            return Status.OK, "An offer is found again by its id and machine."
        return Status.WARNING, (
            f"Offer {offer.id} was not found again by its id and machine. It may just have been rented or got a new "
            "id, so run doctor again. If this lasts, an approval or a deploy may wrongly say that an offer is gone."
        )

    def row_cap(self) -> Result:
        if self.sent > ROWS:
            return Status.WARNING, (
                f"Vast.ai sent {self.sent} rows for a limit of {ROWS}, so the daily quota goes sooner. "
                "Narrow offer_filter."
            )
        if self.sent == ROWS:
            return Status.OK, f"A search gives the {ROWS} rows asked for, so the plan goes on to search larger hosts."
        if self._held_back:
            return Status.WARNING, (
                f"Vast.ai sent {self.sent} rows of the {ROWS} asked for, though more match, so better offers may go "
                "unseen. Narrow offer_filter to the GPUs that you want."
            )
        return Status.OK, f"Fewer than {ROWS} offers match, and none was held back."
