"""Our readings of other autoscalers' published rules. They are not those tools, and get help that those lack."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

from fleet.rules.hardware import Experience, Hardware
from fleet.rules.policy import NOMINAL_RATES
from fleet.rules.record import PROOF_GB
from sim.bench.fast import offers_in
from sim.bench.takings import running_cost
from sim.world import STEP_MINUTES, Output, Rental, World

DEAD_MINUTES = 15
BOOT_PATIENCE = 1.25  # times the longest boot: 2.5 hours in the standard world
AVERAGED_STEPS = 3
HPA_TOLERANCE, HPA_LEAST_STEP = 0.1, 4


@dataclass(frozen=True)
class Knobs:
    rate: float = 32  # proofs/h per machine; for `manual`, the proofs/h to hold; for a fixed fleet, its size
    up: int = 0  # minutes
    down: int = 0
    by_value: bool = False  # the best value by our own first guess, not the cheapest offer
    boost: float = 1  # in a hidden market, what a full queue multiplies the arrivals by


def nominal_rates(world: World) -> Mapping[str, float]:
    """The nominal GPU rates that every policy in the benchmark is given."""
    return {model.gpu: model.rate for model in world.settings.models} if world.settings.prices else NOMINAL_RATES


class Baseline:
    """What all the baselines share."""

    default = Knobs()

    def __init__(self, world: World, knobs: Knobs, max_instances: int, max_dph: float) -> None:
        self.world, self.knobs, self.max_instances, self.max_dph = world, knobs, max_instances, max_dph
        first, offers = Experience(nominal_rates(world)), offers_in(world)
        self.guessed = {offer.machine_id: first.guess(Hardware.of(offer)).rate for offer in offers}
        value = {o.machine_id: o.dph / self.guessed[o.machine_id] + PROOF_GB * o.download_per_gb for o in offers}
        self.machines = sorted(world.machines.values(), key=lambda m: value[m.id] if knobs.by_value else m.price)
        self.heard: dict[Rental, float] = {}
        self.arrived = deque([0], maxlen=AVERAGED_STEPS + 1)
        self.busy, self.boot_minutes = 0.0, 60 * BOOT_PATIENCE * world.settings.boot_hours[1]
        self.since = {"more": 0.0, "fewer": 0.0, "change": 0.0}

    def step(self, outputs: list[Output]) -> None:
        world = self.world
        self.arrived.append(world.arrived)
        self.busy = sum(output[3] for output in outputs) / STEP_MINUTES
        before = len(world.rentals)
        for rental in list(world.rentals.values()):
            if world.is_live(rental):
                self.heard[rental] = world.now
            elif world.now >= (
                self.heard[rental] + DEAD_MINUTES if rental in self.heard else rental.created + self.boot_minutes
            ):
                self.machines.remove(rental.machine)
                world.destroy(rental)
        count = self.helped(before)
        if count != before:
            self.since["change"] = world.now
        self.resize(count)

    def helped(self, count: int) -> int:
        """The fleet's size, with our help: 0 while the price is under cost, else 1 or more to find or do work."""
        world = self.world
        if world.settings.prices and world.price(world.now / 60) <= running_cost(world):
            return 0
        return max(self.decide(count), bool(world.waiting or world.settings.hidden))

    def decide(self, count: int) -> int:
        raise NotImplementedError

    @property
    def flow(self) -> float:
        world, seen = self.world, (self.arrived[-1] - self.arrived[0]) * 60 / (AVERAGED_STEPS * STEP_MINUTES)
        full = world.waiting > world.settings.claims * sum(map(world.is_live, world.rentals.values()))
        return seen * (self.knobs.boost if full else 1)

    @property
    def want(self) -> int:
        return ceil(self.flow / self.knobs.rate)

    def lasted(self, what: str, holds: bool) -> float:
        """For how many minutes the condition has held, or -1 if it does not hold."""
        if not holds:
            self.since[what] = self.world.now + STEP_MINUTES
        return self.world.now - self.since[what] if holds else -1

    def resize(self, count: int) -> None:
        world = self.world
        while len(world.rentals) > count:
            world.destroy(max(world.rentals.values(), key=lambda rental: (rental not in self.heard, rental.id)))
        while len(world.rentals) < min(count, self.max_instances):
            room = self.max_dph - sum(rental.machine.price for rental in world.rentals.values())
            machine = next((m for m in self.machines if m.price <= room and world.is_free(m.id)), None)
            if not machine:
                return
            world.create(machine.id)


class SkypilotServe(Baseline):
    default = Knobs(up=5, down=20)

    def decide(self, count: int) -> int:
        want = self.want
        more, fewer = self.lasted("more", want > count), self.lasted("fewer", want < count)
        if count and more < self.knobs.up and fewer < self.knobs.down:
            return count
        self.lasted("more", False), self.lasted("fewer", False)
        return want


class SkypilotPool(Baseline):
    default = Knobs(up=5, down=20)

    def decide(self, count: int) -> int:
        waiting = self.world.waiting
        empty = self.lasted("fewer", not waiting)
        if waiting > 1 and self.world.now - self.since["change"] >= self.knobs.up:
            return count + 1
        if empty < self.knobs.down:
            return count
        self.lasted("fewer", False)
        return ceil(self.busy)


class Dstack(Baseline):
    default = Knobs(up=5, down=10)

    def decide(self, count: int) -> int:
        delay = self.knobs.up if self.want > count else self.knobs.down
        return self.want if not count or self.world.now - self.since["change"] >= delay else count


class Hpa(Baseline):
    default = Knobs(down=5)

    def __init__(self, world: World, knobs: Knobs, max_instances: int, max_dph: float) -> None:
        super().__init__(world, knobs, max_instances, max_dph)
        self.wants: deque[int] = deque(maxlen=knobs.down // STEP_MINUTES + 1)

    def decide(self, count: int) -> int:
        close = count and abs(self.flow / self.knobs.rate / count - 1) <= HPA_TOLERANCE
        self.wants.append(count if close else self.want)
        recent = list(self.wants)[-(self.knobs.up // STEP_MINUTES + 1) :]
        if min(recent) > count:
            return min(min(recent), max(2 * count, count + HPA_LEAST_STEP))
        return max(1, min(count, max(self.wants)))


class Manual(Baseline):
    default = Knobs(rate=500, down=60, by_value=True)

    def decide(self, count: int) -> int:
        world = self.world
        idle = self.lasted("fewer", not world.waiting and self.arrived[-1] == self.arrived[-2])
        if idle >= 0:
            return 0 if idle >= self.knobs.down else len(world.rentals)
        while self._capacity() < self.knobs.rate:
            count = len(world.rentals)
            self.resize(count + 1)
            if len(world.rentals) == count:
                break
        return len(world.rentals)

    def _capacity(self) -> float:
        rentals = self.world.rentals.values()
        return sum(r.machine.benchmark if r in self.heard else self.guessed[r.machine.id] for r in rentals)


class Fixed(Baseline):
    """A fleet of fixed size, whatever the flow and the price."""

    def helped(self, count: int) -> int:
        return round(self.knobs.rate)


BASELINES: dict[str, type[Baseline]] = {
    "skypilot-serve": SkypilotServe,
    "skypilot-pool": SkypilotPool,
    "dstack": Dstack,
    "hpa": Hpa,
    "manual": Manual,
}
