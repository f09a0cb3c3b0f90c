"""Why a query finds few offers: which of its conditions removes how many.

Vast.ai applies a query itself and never says what it left out, so the conditions are tried here on a sample.
"""

from collections import Counter

import vast
from fleet.clients import Outside
from fleet.machines import offers
from fleet.models import current_policy
from fleet.rules.policy import DEFAULT_FILTER, parse_filter
from fleet.rules.words import counted

FEW = 10  # Finding fewer offers than this calls for an explanation.


def explain(outside: Outside, query: vast.Query, found: int) -> str:
    """A sentence on why a query found so few offers. It is empty if there are enough, or if we cannot tell why."""
    if found >= FEW:
        return ""
    # Sample the machines that could prove first. Most of the market has too little RAM, so a sample of all of it would
    # blame RAM whatever the query asked.
    able = parse_filter(DEFAULT_FILTER)
    if set(query.conditions) - set(able.conditions):
        if (sample := offers.sample(outside, able)) is None:
            return ""
        if any(failures := _failures(query, sample)):
            return _tally(failures, "that could prove") + _best_to_drop(failures)
    if (sample := offers.sample(outside, vast.Query())) == []:
        return f"Vast.ai showed no verified offer at all with {current_policy().disk_gb} GB of disk (disk_gb)."
    failures = _failures(query, sample or [])
    return _tally(failures, "of any size") if any(failures) else ""


def _failures(query: vast.Query, sample: list[vast.Offer]) -> list[list[str]]:
    """For each offer, the conditions that it fails."""
    alone = {condition.text: vast.Query((condition,)) for condition in query.conditions}
    return [[text for text, condition in alone.items() if not condition.matches(offer)] for offer in sample]


def _tally(failures: list[list[str]], kind: str) -> str:
    removed = Counter(sorted(text for failed in failures for text in failed)).most_common()
    named = ", ".join(f"{text} removes {count}" for text, count in removed)
    return f"Of {counted(len(failures), 'sampled offer')} {kind}, {named}, which leaves {failures.count([])}."


def _best_to_drop(failures: list[list[str]]) -> str:
    """Names the condition whose removal gains most offers. Offers can fail several, so it may not be the strictest."""
    gains = Counter(sorted(failed[0] for failed in failures if len(failed) == 1)).most_common(1)
    return "".join(f" Dropping {text} would leave {failures.count([]) + gain}." for text, gain in gains)
