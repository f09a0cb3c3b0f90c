"""What a seller made, the most that one could have made, and where the difference went."""

from sim.world import STEP_HOURS, World

PARTS = ("boots", "restarts", "idle", "idle_in_lulls", "parked", "no_worker", "too_few", "bursts", "under_cost")


def running_cost(world: World) -> float:
    """The dollars per proof of a busy machine, in a world whose machines are all alike."""
    [model] = world.settings.models
    return model.price / model.rate


class Takings:
    """Call `book` after each step of the world, and before the policy acts on it."""

    def __init__(self, world: World) -> None:
        self.world, self.cost = world, running_cost(world)
        self.earned = self.ceiling = 0.0
        self.offered = self.served = 0
        self.lost = dict.fromkeys(PARTS, 0.0)

    def book(self) -> None:
        world, lost, step = self.world, self.lost, self.world.steps - 1
        price, flow = world.price(step * STEP_HOURS), world.demand(step * STEP_HOURS)
        offered, served = world.offered - self.offered, world.served - self.served
        self.offered, self.served = world.offered, world.served
        capacity, idle = 0.0, "idle" if flow else "idle_in_lulls"
        for rental in world.rentals.values():
            rent = rental.machine.price * STEP_HOURS
            if rental.stopped is not None:
                lost["parked"] += rental.stopped_dph * STEP_HOURS
            elif rental.ready_step > step:
                lost["boots" if rental.booted_step > step else "restarts"] += rent
            else:
                lost[idle] += rent
                capacity += rental.machine.true_rate
        lost[idle] -= served * self.cost
        self.earned += served * price
        if (margin := price - self.cost) > 0:
            self.ceiling += offered * margin
            lost["bursts" if capacity >= flow else "too_few" if capacity else "no_worker"] += (
                offered - served
            ) * margin
        else:
            lost["under_cost"] -= served * margin

    @property
    def profit(self) -> float:
        return self.earned - self.world.spent()

    @property
    def below_ceiling(self) -> dict[str, float]:
        downloads = sum(rental.download_usd for rental in (*self.world.past, *self.world.rentals.values()))
        return self.lost | {"boots": self.lost["boots"] + downloads}
