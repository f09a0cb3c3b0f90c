"""Finds the cost limit behind imported pass marks. The Go manager set min_rate to price ÷ that limit, rounded up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, floor, log10

import vast
from fleet.legacy.rows import Rental
from fleet.legacy.store import Result
from fleet.rules.policy import Policy
from fleet.rules.words import counted

LEAST_COST, MOST_COST = 1e-6, 1e3  # the range that the policy accepts


def suggestion(result: Result, listing: Sequence[vast.Instance], policy: Policy) -> Iterator[str]:
    prices = {row.id: row.dph for row in listing}  # Old files hold no prices.
    rentals = [entry.typed for entry in result.entries if isinstance(entry.typed, Rental)]
    marks = [
        (dph, rental.min_rate)
        for rental in sorted(rentals, key=lambda rental: -(rental.runner_id or 0))
        if rental.min_rate > policy.min_rate
        and (dph := rental.dph or prices.get(rental.vast_id))
        and LEAST_COST <= dph / rental.min_rate <= MOST_COST
    ]
    if not marks:
        return
    # If several costs are equally common, the latest is taken.
    [(cost, count)] = Counter(implied_cost(*mark) for mark in marks).most_common(1)
    yield f"Imported rentals keep their min_rate. {counted(len(marks), 'row')} had one above ours, {policy.min_rate:g}."
    yield f"  For {count:,} of them it means at most ${cost:g} a proof. To hold new rentals to that:"
    yield f"  proofherd policy max_cost_per_proof={cost:g}"


def implied_cost(dph: float, min_rate: float) -> float:
    """The roundest figure that gives this min_rate: $0.50/h and 63 give 0.008."""
    least = dph / min_rate
    for digits in (1, 2, 3):
        scale = 10.0 ** (digits - 1 - floor(log10(least)))
        cost = ceil(round(least * scale, 6)) / scale
        if round(dph / cost, 6) > min_rate - 1:
            break
    return cost
