"""Runs one policy on one seed for fourteen days, and finds the floor to compare its cost with."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol

from sim.bench.takings import Takings
from sim.market import WorldSettings, listing_of
from sim.world import STEP_HOURS, STEP_MINUTES, Output, World

DAYS = 14
STEPS_AN_HOUR = 60 // STEP_MINUTES
PARTS = ("boots", "never_boot", "slow", "crashed", "idle", "parked", "overpaying")


class Manager(Protocol):
    def step(self, outputs: list[Output]) -> None: ...


@dataclass(frozen=True)
class Trial:
    usd_per_1000: float
    served: float
    wait_hours: float
    floor_ratio: float
    above_floor: dict[str, float]  # in multiples of the floor; they add up to floor_ratio - 1
    # These are for a world that pays for its proofs.
    profit_usd: float | None = None
    ceiling_usd: float = 0
    below_ceiling: dict[str, float] = field(default_factory=dict)  # in dollars; they add up to ceiling - profit


def run(make: Callable[[World], Manager], seed: int, settings: WorldSettings, days: float = DAYS) -> Trial:
    world = World(seed, settings)
    manager, takings = make(world), Takings(world) if settings.prices else None
    spent = dict.fromkeys(PARTS, 0.0)
    for _ in range(round(days * 24 * STEPS_AN_HOUR)):
        working = _sort_rent(world, spent)
        outputs = world.step()
        spent["idle"] += working
        for rental, _proofs, _failures, minutes in outputs:
            busy = rental.machine.price * minutes / 60
            spent["idle"] -= busy
            spent["slow"] += busy * (1 - rental.machine.delivers)
        if takings:
            takings.book()
        manager.step(outputs)
    for rental in (*world.past, *world.rentals.values()):
        spent["boots" if rental.machine.boots else "never_boot"] += rental.download_usd
    bill, least = world.spent(), floor(seed, settings, days) * max(world.served, 1)
    spent["overpaying"] = bill - least - sum(spent.values())
    found = Trial(
        usd_per_1000=1000 * bill / max(world.served, 1),
        served=world.served / world.offered,
        wait_hours=world.mean_wait_hours,
        floor_ratio=bill / least,
        above_floor={part: spent[part] / least for part in PARTS},
    )
    if not takings:
        return found
    return replace(found, profit_usd=takings.profit, ceiling_usd=takings.ceiling, below_ceiling=takings.below_ceiling)


def _sort_rent(world: World, spent: dict[str, float]) -> float:
    """Book the coming step's rent for the rentals that cannot work in it, and return the rent of the others."""
    working = 0.0
    for rental in world.rentals.values():
        rent = rental.machine.price * STEP_HOURS
        if rental.stopped is not None:
            spent["parked"] += rental.stopped_dph * STEP_HOURS
        elif rental.ready_step > world.steps:
            spent["boots" if rental.machine.boots else "never_boot"] += rent
        elif rental.fault.silent:
            spent["crashed"] += rent
        else:
            working += rent
    return working


@cache
def floor(seed: int, settings: WorldSettings, days: float = DAYS) -> float:
    """Dollars per proof for a buyer who knows everything, pays for no boot, and rents fractions of machines hourly."""
    world = World(seed, settings)
    cost = {
        machine: machine.price / machine.true_rate + settings.proof_gb * listing_of(machine, settings).download_per_gb
        for machine in world.machines.values()
        if machine.boots
    }
    machines = sorted(cost, key=cost.__getitem__)
    dollars = bought = 0.0
    for _ in range(round(days * 24)):
        free, before = [machine for machine in machines if world.is_free(machine.id)], world.offered
        for _ in range(STEPS_AN_HOUR):
            world.step()
        left = float(world.offered - before)
        for machine in free:
            if left <= 0:
                break
            proofs = min(left, machine.true_rate)
            dollars, bought, left = dollars + cost[machine] * proofs, bought + proofs, left - proofs
    return dollars / bought
