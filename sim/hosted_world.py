"""The world as a real cluster meets it: Curio starts and stops apart from cuzk, and market jobs differ in kind."""

from collections import defaultdict
from typing import Any

from curio.types import SNAP_UNITS
from sim.world import PREFETCH, STEP_HOURS, Output, Rental, World


class HostedWorld(World):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.without_curio: set[int] = set()
        # the share of Snap proofs in each machine's market jobs
        self.snap_shares: defaultdict[int, float] = defaultdict(float)
        self.most_jobs: int | None = None  # the most jobs that Curio still asks for, once the market is turned off
        self.paid_share = 1.0  # The share of the queue that our slots allow to be paid work. Challenges fill the rest.
        self.taken = self.challenges = 0  # in the latest step
        self._unreplaced = 0  # the jobs that cordoned workers finished in that step
        self._stepping = False

    def step(self) -> list[Output]:
        self._stepping, self.taken, self.challenges = self.settings.hidden, 0, 0
        outputs = super().step()
        self._stepping = False
        return outputs

    def add_work(self, proofs: int, age_minutes: float = 0) -> None:
        if self._stepping:
            self.taken = proofs = self._matched(proofs)
        super().add_work(proofs, age_minutes)

    def _matched(self, offered: int) -> int:
        if self.most_jobs is not None:
            return min(offered, self.most_jobs)
        if self.paid_share == 1 or not self.fetching:
            return offered
        workers = [rental for rental in self.rentals.values() if self.is_live(rental) and rental.quota is None]
        room = max(0, PREFETCH + sum(self.settings.claims + self._capacity(r) for r in workers) - self.waiting)
        self.challenges = room - min(offered, round(self.paid_share * room))
        return room

    def _work(self) -> list[Output]:
        outputs = super()._work()
        self._unreplaced = sum(proofs for rental, proofs, _, _ in outputs if rental.quota is not None)
        return outputs

    def _turn_away(self, jobs: int) -> None:
        super()._turn_away(min(jobs + self._unreplaced, self.taken, self.waiting))

    def _capacity(self, rental: Rental) -> int:
        if not (snaps := self.snap_shares[rental.machine.id]):
            return super()._capacity(rental)
        speed = rental.machine.true_rate * rental.fault.output * (1 - rental.fault.failing)
        proofs = self._count(speed / (1 + snaps * (SNAP_UNITS - 1)) * STEP_HOURS, rental.machine.id)
        return proofs if rental.quota is None else min(proofs, rental.quota)

    def is_live(self, rental: Rental) -> bool:
        return rental.id not in self.without_curio and super().is_live(rental)

    def can_prove(self, rental: Rental) -> bool:
        """Whether the rental's cuzk is up."""
        down = rental.stopped is not None or rental.offline or rental.fault.silent
        return rental.ready_step <= self.steps and not down

    def withdraw(self, proofs: int) -> None:
        """Take the oldest proofs out of the queue, counting them neither as served nor as expired."""
        for _ in range(min(proofs, self.waiting)):
            self.waiting -= 1
            self.queue[0][1] -= 1
            if not self.queue[0][1]:
                self.queue.pop(0)
