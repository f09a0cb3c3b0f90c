"""Which searches to make. Vast.ai gives only the cheapest rows, and the best value is seldom the cheapest."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from fleet.rules.policy import Policy
from vast import Offer

ROWS = 64
GPU_MODELS, ROWS_PER_MODEL = 2, 32
PROVEN_MACHINES = 32
MOST_ROWS = ROWS + GPU_MODELS * ROWS_PER_MODEL + PROVEN_MACHINES


class Search(NamedTuple):
    rows: int
    gpu_name: str = ""
    machine_ids: tuple[int, ...] = ()


def gather(search: Callable[[Search], list[Offer]], policy: Policy, proven: Sequence[int]) -> list[Offer]:
    found = search(Search(ROWS))
    # Repeated and mismatched rows are dropped, so a capped reply can be a little short.
    if len(found) > 0.75 * ROWS:
        fastest = sorted(policy.nominal_rates, key=policy.nominal_rates.__getitem__, reverse=True)[:GPU_MODELS]
        found += [offer for gpu_name in fastest for offer in search(Search(ROWS_PER_MODEL, gpu_name))]
    # Any search can hide a machine that answers when asked for by id.
    listed = {offer.machine_id for offer in found}
    if hidden := tuple(machine_id for machine_id in proven if machine_id not in listed)[:PROVEN_MACHINES]:
        found += search(Search(len(hidden), machine_ids=hidden))
    return list({offer.id: offer for offer in found}.values())


def worth_asking_for(rates: Iterable[tuple[int, float | None]]) -> list[int]:
    """Of machines and their measured rates, those that have worked for us, fastest first."""
    return list(dict.fromkeys(id for _, id in sorted((-rate, id) for id, rate in rates if rate)))
