"""The simulated market and its work, in memory, in 5-minute steps. Times are minutes since the start.

Proofs are counts. Work, crashes and other renters move at the end of each step; bills run by the second.
"""

import heapq
import math
from bisect import bisect_right, insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random

from sim.market import Machine, WorldSettings, chance, demand_curve, draw_machines, listing_of, poisson, price_curve

STEP_MINUTES = 5
STEP_HOURS = STEP_MINUTES / 60
FIRST_RENTAL_ID = 20_000_001
FAST_FAILURES = 20  # per step, from a worker that fails every task within seconds
PREFETCH = 8  # the market jobs that Curio fetches ahead
_ARRIVALS, _SHARING, _RESTARTS = -1, -2, -(2**40)  # streams of chance; a machine's stream is its id


class Refused(Exception):
    """The world's rules do not allow this."""


@dataclass(frozen=True, slots=True)
class Fault:
    cured_by_reboot: bool = False
    silent: bool = False  # no heartbeat and no work
    output: float = 1  # the share of its usual speed
    failing: float = 0  # the share of its attempts that fail
    error: str = ""


HEALTHY = Fault()
CRASH = Fault(silent=True)


@dataclass(frozen=True, slots=True)
class Bill:
    gpu: float
    disk: float
    download: float

    @property
    def total(self) -> float:
        return self.gpu + self.disk + self.download


@dataclass(slots=True, eq=False)
class Rental:
    id: int
    machine: Machine
    created: float
    ends: float
    gpu_dph: float
    disk_dph: float
    download_usd: float
    booted_step: float  # infinite if it never boots
    ready_step: float  # the first step of work since its last start
    stopped_dph: float = 0
    proof_usd: float = 0  # the traffic of one proof
    foreign: bool = False
    stopped: float | None = None
    destroyed: float | None = None
    start_queued: bool = False
    offline: bool = False
    fault: Fault = HEALTHY
    quota: int | None = None  # the most proofs that it may do in this step, while cordoned
    rates: list[tuple[float, float, float]] = field(default_factory=list)  # from when, GPU $/h, disk $/h
    proofs: int = 0
    proved: list[tuple[float, int]] = field(default_factory=list)  # when, and its proofs by then
    failures: int = 0
    busy_minutes: float = 0

    def bill(self, until: float, since: float = 0) -> Bill:
        gpu = disk = 0.0
        end = until
        for begin, gpu_dph, disk_dph in reversed(self.rates):
            hours = max(0, end - max(begin, since)) / 60
            gpu, disk, end = gpu + gpu_dph * hours, disk + disk_dph * hours, min(end, begin)
        traffic = self.proof_usd * (self._proofs_by(until) - self._proofs_by(since))
        return Bill(gpu, disk, traffic + (self.download_usd if since <= self.created <= until else 0))

    def _proofs_by(self, moment: float) -> int:
        steps = bisect_right(self.proved, (moment, math.inf))
        return self.proved[steps - 1][1] if steps else 0


# What one worker did in a step: its rental, proofs, failures and busy minutes.
Output = tuple[Rental, int, int, float]


class World:
    def __init__(self, seed: int = 0, settings: WorldSettings | None = None, machines: Iterable[Machine] | None = None):
        self.seed = seed
        self.settings = s = settings or WorldSettings()
        self.machines = {m.id: m for m in (draw_machines(seed, s) if machines is None else machines)}
        self.demand = demand_curve(s.demand, seed)
        self.price = price_curve(s, seed)
        self.fetching = True  # whether live workers ask a hidden market for jobs
        self.offered = 0  # counts `arrived`, and also the jobs that went to other sellers
        self.steps = 0  # the steps finished so far
        self.now = 0.0
        self.rentals: dict[int, Rental] = {}  # those not destroyed
        self.past: list[Rental] = []
        self.tunnel_up = True
        self.supply: int | None = None  # the most proofs that workers can get in this step, while intake is stalled
        self.arrived = self.served = self.lost = self.waiting = 0
        self.waited_hours = 0.0  # summed over the proofs served
        self.queue: list[list[int]] = []  # [step of arrival, proofs], oldest first
        self.taken_until = dict.fromkeys(self.machines, 0.0)
        self.taken_until_without_us = dict(self.taken_until)
        self._holders: dict[int, Rental] = {}
        self._past_usd = {False: 0.0, True: 0.0}  # ours, foreign
        self._events: list[tuple[float, int, bool, Random]] = []  # when, machine, whether a crash (else a renter)
        for machine in self.machines.values():
            self._schedule_first_events(machine)

    # What can be seen

    def is_free(self, machine_id: int) -> bool:
        return machine_id not in self._holders and self.taken_until[machine_id] <= self.steps * STEP_MINUTES

    def offers(self) -> list[Machine]:
        return [machine for machine in self.machines.values() if self.is_free(machine.id)]

    def is_live(self, rental: Rental) -> bool:
        return (
            rental.ready_step <= self.steps
            and rental.stopped is None
            and not (rental.fault.silent or rental.offline)
            and rental.destroyed is None
            and (self.tunnel_up or rental.foreign)
        )

    def boot_progress(self, rental: Rental) -> float | None:
        """From 0 to 1, or None from a worker that will never boot."""
        if rental.booted_step == math.inf:
            return None
        return 1 - max(0, rental.booted_step - self.steps) / max(1, _steps(rental.machine.boot_hours * 60))

    def spent(self, *, foreign: bool = False) -> float:
        running = sum(r.bill(self.now).total for r in self.rentals.values() if r.foreign == foreign)
        return self._past_usd[foreign] + running

    @property
    def mean_wait_hours(self) -> float:
        return self.waited_hours / self.served if self.served else 0

    # What can be done

    def create(self, machine_id: int, disk_gb: float | None = None) -> Rental:
        if machine_id not in self.machines or not self.is_free(machine_id):
            raise Refused(f"Machine {machine_id} is not on offer.")
        return self.place(self.machines[machine_id], disk_gb)

    def place(self, machine: Machine, disk_gb: float | None = None, *, foreign: bool = False) -> Rental:
        """Rent a machine without asking the market."""
        s = self.settings
        booted, listing = self._boot_ends(machine), listing_of(machine, s)
        usual_disk, size = min(machine.price, listing.disk_dph(s.disk_gb)), (disk_gb or s.disk_gb) / s.disk_gb
        rental = Rental(
            id=FIRST_RENTAL_ID + len(self.rentals) + len(self.past),
            machine=machine,
            created=self.now,
            ends=self.now + machine.contract_hours * 60,
            gpu_dph=machine.price - usual_disk,
            disk_dph=usual_disk * size,
            download_usd=0 if foreign else s.download_usd,
            booted_step=booted,
            ready_step=booted,
            stopped_dph=min(machine.price, s.disk_dph) * size,
            proof_usd=0 if foreign else s.proof_gb * listing.download_per_gb,
            foreign=foreign,
        )
        self.rentals[rental.id] = self._holders[machine.id] = rental
        self.reprice(rental)
        return rental

    def stop(self, rental: Rental) -> None:
        if not self.is_live(rental):
            raise Refused("Only a live worker can be stopped.")
        self.halt(rental)

    def halt(self, rental: Rental) -> None:
        """Stop a rental in any state, as Vast.ai can. An unfinished boot is lost."""
        rental.start_queued = False
        if rental.stopped is None:
            rental.stopped = self.now
            del self._holders[rental.machine.id]
            self.reprice(rental)

    def start(self, rental: Rental) -> bool:
        """Start a stopped rental. False if its machine is taken or its contract is over."""
        if rental.stopped is None:
            return True
        machine, s = rental.machine, self.settings
        parked_at = round(rental.stopped / STEP_MINUTES)
        if not rental.start_queued and chance(self.seed, _RESTARTS - machine.id, parked_at) > s.restart_chance:
            self.taken_until[machine.id] = self.now + 60 * s.renter_stay_hours
        taken = machine.id in self._holders or (machine.id in self.machines and not self.is_free(machine.id))
        if taken or rental.offline or rental.destroyed is not None or rental.ends <= self.now:
            return False
        if rental.stopped < rental.booted_step * STEP_MINUTES < math.inf:
            rental.booted_step = self._boot_ends(machine)
        rental.stopped, rental.start_queued = None, False
        self._holders[machine.id] = rental
        self.reboot(rental, self.settings.restart_minutes)
        self.reprice(rental)
        return True

    def reboot(self, rental: Rental, minutes: float = STEP_MINUTES) -> None:
        rental.ready_step = max(rental.ready_step, rental.booted_step, self.steps + _steps(minutes))
        if rental.fault.cured_by_reboot:
            rental.fault = HEALTHY

    def destroy(self, rental: Rental) -> None:
        self.halt(rental)
        self.past.append(self.rentals.pop(rental.id))
        rental.destroyed = self.now
        self.reprice(rental)
        self._past_usd[rental.foreign] += rental.bill(self.now).total

    def reprice(self, rental: Rental) -> None:
        """Bill from now on by the rental's present state."""
        billed = rental.destroyed is None and not rental.offline
        gpu, disk = (rental.gpu_dph, rental.disk_dph) if rental.stopped is None else (0, rental.stopped_dph)
        rental.rates.append((self.now, gpu * billed, disk * billed))

    def add_work(self, proofs: int, age_minutes: float = 0) -> None:
        if proofs > 0:
            insort(self.queue, [math.floor((self.now - age_minutes) / STEP_MINUTES), proofs])
            self.arrived += proofs
            self.waiting += proofs

    # Time

    def step(self) -> list[Output]:
        """Finish the present step."""
        self.now = self.steps * STEP_MINUTES
        rate = self.demand(self.now / 60) * self.settings.demand_scale
        self.offered += (new := self._count(rate * STEP_HOURS, _ARRIVALS))
        live = [rental for rental in self.rentals.values() if self.is_live(rental)] if self.settings.hidden else []
        new *= not self.settings.hidden or bool(live and self.fetching)
        self.add_work(new)
        outputs = self._work()
        if self.settings.hidden:
            held = sum(self.settings.claims if r.quota is None else min(r.quota, self.waiting) for r in live)
            self._turn_away(min(new, self.waiting - PREFETCH - held))
        self.steps += 1
        self.now = self.steps * STEP_MINUTES
        while self.queue and (self.steps - self.queue[0][0]) * STEP_MINUTES >= self.settings.deadline_hours * 60:
            expired = self.queue.pop(0)[1]
            self.lost += expired
            self.waiting -= expired
        while self._events and self._events[0][0] <= self.now:
            self._happen(*heapq.heappop(self._events))
        for rental in self.rentals.values():
            if rental.ends <= self.now:
                self.halt(rental)
            elif rental.start_queued:
                self.start(rental)
        return outputs

    def _turn_away(self, jobs: int) -> None:
        """Drop the newest jobs, for which our queue had no room."""
        if jobs > 0:
            self.arrived, self.waiting = self.arrived - jobs, self.waiting - jobs
            self.queue[-1][1] -= jobs
            if not self.queue[-1][1]:
                self.queue.pop()

    def _count(self, mean: float, stream: int) -> int:
        if self.settings.noise:
            return poisson(mean, chance(self.seed, stream, self.steps))
        return round(mean * (self.steps + 1)) - round(mean * self.steps)

    def _capacity(self, rental: Rental) -> int:
        speed = rental.machine.true_rate * rental.fault.output * (1 - rental.fault.failing)
        proofs = self._count(speed * STEP_HOURS, rental.machine.id)
        return proofs if rental.quota is None else min(proofs, rental.quota)

    def _work(self) -> list[Output]:
        available = self.waiting if self.supply is None else min(self.waiting, self.supply)
        if not available:
            return []
        workers = [(r, self._capacity(r)) for r in self.rentals.values() if r.quota != 0 and self.is_live(r)]
        capacity = sum(proofs for _, proofs in workers)
        done = min(available, capacity)
        # The k-th of n random moments falls at k / (n + 1), so proofs over busy time gives the true rate.
        busy = 1 if available > capacity else done / (capacity + 1)
        outputs = []
        # Rounding a running total from a random start keeps the sum exact and favours nobody.
        running = int(chance(self.seed, _SHARING, self.steps) * capacity)
        for rental, could in workers:
            proofs, running = divmod(running + could * done, capacity or 1)
            failures = self._failures(rental, busy) if rental.fault.failing else 0
            minutes = 0 if rental.fault.failing == 1 else busy * STEP_MINUTES
            rental.proofs += proofs
            if rental.proof_usd:
                rental.proved.append((self.now + STEP_MINUTES, rental.proofs))
            rental.failures += failures
            rental.busy_minutes += minutes
            outputs.append((rental, proofs, failures, minutes))
        self._serve(done)
        return outputs

    def _failures(self, rental: Rental, busy: float) -> int:
        if rental.fault.failing == 1:
            return FAST_FAILURES
        return self._count(rental.machine.true_rate * rental.fault.failing * busy * STEP_HOURS, -rental.id)

    def _serve(self, proofs: int) -> None:
        self.served += proofs
        self.waiting -= proofs
        while proofs:
            oldest = self.queue[0]
            taken = min(proofs, oldest[1])
            self.waited_hours += taken * (self.steps - oldest[0]) * STEP_HOURS
            proofs -= taken
            oldest[1] -= taken
            if not oldest[1]:
                self.queue.pop(0)

    def _boot_ends(self, machine: Machine) -> float:
        return self.steps + _steps(machine.boot_hours * 60) if machine.boots else math.inf

    def _schedule_first_events(self, machine: Machine) -> None:
        if machine.crash_gap_hours < math.inf:
            self._schedule(0, machine.id, True, Random(f"{self.seed}/crashes/{machine.id}"))
        if machine.contested:
            rng = Random(f"{self.seed}/renters/{machine.id}")
            stay = rng.expovariate(1) * self.settings.renter_stay_hours * 60
            if rng.random() >= self.settings.free_share:
                self.taken_until[machine.id] = self.taken_until_without_us[machine.id] = stay
            self._schedule(0, machine.id, False, rng)

    def _schedule(self, after: float, machine_id: int, crash: bool, rng: Random) -> None:
        gap = self.machines[machine_id].crash_gap_hours if crash else self.settings.renter_gap_hours
        heapq.heappush(self._events, (after + rng.expovariate(1) * gap * 60, machine_id, crash, rng))

    def _happen(self, at: float, machine_id: int, crash: bool, rng: Random) -> None:
        holder = self._holders.get(machine_id)
        if not crash:
            until = at + rng.expovariate(1) * self.settings.renter_stay_hours * 60
            if self.taken_until_without_us[machine_id] <= at:
                self.taken_until_without_us[machine_id] = until
            if self.taken_until[machine_id] <= at and not holder:
                self.taken_until[machine_id] = until
        elif holder and holder.ready_step < self.steps:
            holder.fault = CRASH
        self._schedule(at, machine_id, crash, rng)


def _steps(minutes: float) -> int:
    return math.ceil(minutes / STEP_MINUTES)
