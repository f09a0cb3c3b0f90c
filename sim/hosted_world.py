"""The world, for rentals whose Curio node starts and stops apart from their cuzk."""

from typing import Any

from sim.world import Rental, World


class HostedWorld(World):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.without_curio: set[int] = set()

    def is_live(self, rental: Rental) -> bool:
        return rental.id not in self.without_curio and super().is_live(rental)

    def can_prove(self, rental: Rental) -> bool:
        """Its cuzk is up."""
        down = rental.stopped is not None or rental.offline or rental.fault.silent
        return rental.ready_step <= self.steps and not down

    def withdraw(self, proofs: int) -> None:
        """The oldest leave the queue, neither served nor expired."""
        for _ in range(min(proofs, self.waiting)):
            self.waiting -= 1
            self.queue[0][1] -= 1
            if not self.queue[0][1]:
                self.queue.pop(0)
