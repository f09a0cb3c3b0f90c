"""Which searches to make. Vast.ai gives only the cheapest rows, and the best value is seldom the cheapest.

So while a search comes back full, the next one asks only for hardware that should be faster.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from fleet.rules.hardware import RATE_PER_CORE, Experience, Hardware, ram_for
from fleet.rules.policy import Policy
from vast import Offer

ROWS, MORE_ROWS = 64, 32
RUNGS = (45, 65, 80)  # proofs per hour, by the first guess
CROWD = 4  # A GPU model is left out of the later searches once this many of its offers were too slow.
RETRIES = 1  # How often a rung is searched again, without the slow GPU models that have just crowded its results.
PROVEN_MACHINES = 32
MOST_ROWS = ROWS + (len(RUNGS) + RETRIES + 1) * MORE_ROWS + PROVEN_MACHINES
# A host writes its GPU's name, and one that is not plain could break our query.
PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 .-]{0,40}")


class Search(NamedTuple):
    rows: int
    conditions: str = ""  # in Vast.ai's query language, besides the filter


def gather(search: Callable[[Search], list[Offer]], policy: Policy, proven: Sequence[int]) -> list[Offer]:
    found = search(Search(ROWS))
    full, slow = _is_full(found, ROWS), dict[str, int]()
    rungs, retries = list(RUNGS), RETRIES
    while full and rungs:
        rate = rungs[0]
        slow = _too_slow(found, policy, rate)
        others = f" gpu_name notin [{_names(slow)}]" if slow else ""
        page = search(Search(MORE_ROWS, _host_for(rate) + others))
        found, full = _joined(found, page), _is_full(page, MORE_ROWS)
        if full and retries and _too_slow(page, policy, rate):
            retries -= 1
        else:
            del rungs[0]
    # Several slow GPUs in one machine can still be the best value. Only the models that usually come with the fewest
    # GPUs are searched, since the others would crowd this search too.
    if slow:
        fewest = min(slow.values())
        several = f" gpu_name in [{_names(name for name in slow if slow[name] == fewest)}] num_gpus>{fewest}"
        found = _joined(found, search(Search(MORE_ROWS, _host_for(RUNGS[0]) + several)))
    # Any search may leave out a machine that Vast.ai does return when asked for it by id.
    listed = {offer.machine_id for offer in found}
    if hidden := [str(machine_id) for machine_id in proven if machine_id not in listed][:PROVEN_MACHINES]:
        found += search(Search(len(hidden), f"machine_id in [{','.join(hidden)}]"))
    return list({offer.id: offer for offer in found}.values())


def worth_asking_for(rates: Iterable[tuple[int, float | None]]) -> list[int]:
    """Given pairs of a machine's id and its measured rate, the ids of those that have a rate, fastest first."""
    return list(dict.fromkeys(id for _, id in sorted((-rate, id) for id, rate in rates if rate)))


def _joined(found: list[Offer], page: list[Offer]) -> list[Offer]:
    """Merges a page into the offers found. The newer offer of a slice wins, since only its id can be rented."""
    again = {(offer.machine_id, offer.num_gpus) for offer in page}
    return [offer for offer in found if (offer.machine_id, offer.num_gpus) not in again] + page


def _is_full(page: list[Offer], rows: int) -> bool:
    """Whether the reply hit its row limit. Repeated and mismatched rows are dropped, so it can be a little short."""
    return len(page) > 0.75 * rows


def _host_for(rate: float) -> str:
    return f"cpu_ram>={ram_for(rate):.0f} cpu_cores_effective>={rate / RATE_PER_CORE:.0f}"


def _too_slow(offers: Iterable[Offer], policy: Policy, rate: float) -> dict[str, int]:
    """The GPU models that crowd the results and cannot reach `rate` on any host, each with its usual number of GPUs."""
    first, counts = Experience(policy.nominal_rates), defaultdict(list)
    for offer in offers:
        if first.guess(Hardware(offer.gpu_name, offer.num_gpus, offer.compute_cap)).rate < rate:
            counts[offer.gpu_name].append(offer.num_gpus)
    crowds = {name: found for name, found in counts.items() if len(found) >= CROWD and PLAIN_NAME.fullmatch(name)}
    return {name: max(set(found), key=found.count) for name, found in crowds.items()}


def _names(gpu_names: Iterable[str]) -> str:
    return ",".join(f'"{name}"' for name in sorted(gpu_names))
