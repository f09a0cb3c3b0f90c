"""A Curio cluster that mirrors the world: it turns counts of proofs into nodes, tasks and history rows.

Times are minutes since the start. `sim.cluster_tables` writes the result to the database.
"""

import tomllib
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, cycle
from random import Random

from sim.hosted_world import HostedWorld
from sim.market import chance
from sim.proof_market import Job, MarketSettings, ProofMarket
from sim.storage import Storage
from sim.world import STEP_MINUTES, Output, Rental

DEAD_AFTER_MINUTES = 10
ID_BLOCK = 100  # each database connection reserves this many ids
FAST_FAILURE_MINUTES = 0.05
INTAKE = "bg:PShareRequest"
SECOND = 1 / 60
NO_STORAGE = "error: failed to compute seal proof: failed to generate vanilla proof: dial tcp: i/o timeout"
# The waits between ten attempts add up to eight minutes, so five fit in one step.
POREP_ATTEMPTS, ATTEMPTS_IN_A_STEP = 10, 5
SWITCHES = {"PSProve": "EnableProofShare", "PoRep": "EnablePoRepProof"}
PROVING = "[Subsystems]\nEnableProofShare = true\nEnablePoRepProof = true\nEnableUpdateProve = true"
LAYERS = {
    "base": '[Apis]\nStorageRPCSecret = "simulated-storage-secret"',
    "snark-provider": f'{PROVING}\n[Cuzk]\nAddress = "127.0.0.1:9820"',
    "proofherd-dedicated": f'{PROVING}\n[Cuzk]\nAddress = "unix:cuzk.sock"',
}


@dataclass(frozen=True)
class ClusterSettings:
    market: bool = False  # work comes through the proof market, which hides demand; else it is our own sectors'
    late_share: float = 0.02
    late_minutes: float = 10  # at most
    skewed_share: float = 0.2  # the share of workers whose clocks are off
    skew_minutes: float = 2  # at most, either way
    version: str = "1.28.3"
    selling: MarketSettings = MarketSettings()  # noqa: RUF009 (it is frozen)


@dataclass(slots=True, eq=False)
class Node:
    id: int
    address: str
    name: str
    skew: float
    started: float
    last_contact: float
    live: bool = True
    cordoned: bool = False
    proves: bool = True  # whether the layers that it started with enable the world's kind of proof
    unshown_busy: float = 0  # minutes spent on an attempt that has not finished yet


@dataclass(slots=True, eq=False)
class Task:
    id: int
    name: str
    posted: float
    owner: Node | None = None
    retries: int = 0
    challenge: bool = False


@dataclass(frozen=True, slots=True)
class HistoryRow:
    id: int
    task: Task
    address: str
    start: float
    end: float
    error: str  # empty for a success
    due: float  # when it reaches the table


class Cluster:
    def __init__(self, world: HostedWorld, settings: ClusterSettings) -> None:
        self.world, self.settings = world, settings
        self.proof = "PSProve" if settings.market else "PoRep"
        self.market = ProofMarket(world, settings.selling if settings.market else MarketSettings())
        self.workers: dict[int, tuple[str, str]] = {}  # rental id: address, node name
        self.layers, self.storage = dict(LAYERS), Storage()
        self.titles: dict[int, Sequence[str]] = {}  # rental id: its node's layers
        self.stuck: list[int] = []  # the tasks of own sectors that have used up their attempts
        self.nodes: dict[str, Node] = {}  # keyed by address, since a starting node adopts the row that has its address
        self.proofs: list[Task] = []  # oldest first
        self.others: list[Task] = []
        self.unwritten: list[HistoryRow] = []
        self._arrived = self._lost = 0
        self._polling = False  # the intake task runs on a live node
        # Finished proofs that have no task yet. The world lets any worker do any proof, but a dead owner may still hold
        # the task, so such a proof is recorded once a task comes free.
        self._owed: deque[tuple[Node, float, float, int]] = deque()
        self._rng = Random(f"{world.seed}/cluster")
        self._node_ids, self._task_ids, self._id_blocks = count(1), count(1, 3), count(1, ID_BLOCK)
        self._history_ids: defaultdict[str, Iterator[int]] = defaultdict(self._connection)

    def _connection(self) -> Iterator[int]:
        for first in self._id_blocks:
            yield from range(first, first + ID_BLOCK)

    def task(self, name: str, posted: float, owner: Node | None = None) -> Task:
        return Task(next(self._task_ids), name, posted, owner)

    def record(self, task: Task, address: str, start: float, end: float, error: str = "", due: float = 0) -> None:
        self.unwritten.append(HistoryRow(next(self._history_ids[address]), task, address, start, end, error, due))

    def node_of(self, rental: Rental) -> Node | None:
        return self.nodes.get(self.workers[rental.id][0]) if rental.id in self.workers else None

    def add_burst(self, proofs: int, age_minutes: float) -> None:
        self.world.add_work(proofs, age_minutes)
        self._arrived += proofs
        self.proofs += [self.task(self.proof, self.world.now - age_minutes) for _ in range(proofs)]
        self.proofs.sort(key=lambda task: task.posted)

    def add_untaken(self, name: str = "") -> Task:
        """A proof task that no worker ever claims. Take it out of `others` to delete it."""
        self.others.append(task := self.task(name or self.proof, self.world.now))
        return task

    def observe(self) -> None:
        """Catch up with the world between steps: heartbeats, new nodes and claims."""
        now = self.world.now
        for node in self.nodes.values():
            if node.live:
                node.last_contact = max(node.last_contact, now - (now - node.started) % 1)
        running = {self.workers[r.id][0]: r for r in self.world.rentals.values() if self._runs_curio(r)}
        for address, rental in running.items():
            known = self.nodes.get(address)
            node = known or self._register(rental)
            if not (known and known.live):
                node.proves = self._enabled(rental)
            if not node.live:
                node.last_contact = now
            node.started = max(node.started, rental.ready_step * STEP_MINUTES)
        for node in self.nodes.values():
            node.live = node.address in running
        self._claim(list(running.values()))

    def _runs_curio(self, rental: Rental) -> bool:
        return rental.id in self.workers and self.world.is_live(rental)

    def _enabled(self, rental: Rental) -> bool:
        """Whether the rental's layers enable the world's proof. A missing layer is taken to be in the image."""
        titles, found = ["base", *self.titles.get(rental.id, ())], dict[str, object]()
        for title in titles:
            found |= tomllib.loads(self.layers.get(title, PROVING)).get("Subsystems", {})
        return rental.foreign or found.get(SWITCHES[self.proof]) is True

    def _lacks_storage(self, rental: Rental) -> bool:
        return not (self.storage.reachable or rental.foreign or self.settings.market)

    def _register(self, rental: Rental) -> Node:
        address, name = self.workers[rental.id]
        skewed, amount = (chance(self.world.seed, rental.machine.id, step) for step in (-2, -3))
        skew = (2 * amount - 1) * self.settings.skew_minutes if skewed < self.settings.skewed_share else 0
        self.nodes[address] = Node(next(self._node_ids), address, name, skew, self.world.now, self.world.now)
        return self.nodes[address]

    def _claim(self, running: list[Rental]) -> None:
        workers = [(rental, self.nodes[self.workers[rental.id][0]]) for rental in running]
        unable = {node for rental, node in workers if not node.proves or self._lacks_storage(rental)}
        willing = [n for rental, n in workers if not (n.cordoned or n in unable) and rental.fault.failing < 1]
        owners = [task.owner for task in self.proofs if task.owner]
        places = [
            node
            for held in range(self.world.settings.claims)
            for node in dict.fromkeys(willing)
            if owners.count(node) <= held
        ]
        for node, task in zip(places, (task for task in self.proofs if not task.owner), strict=False):
            task.owner = node
        for rental, node in workers:
            rental.quota = 0 if node in unable else owners.count(node) if node.cordoned else None
        self._run_intake(willing)

    def _run_intake(self, willing: list[Node]) -> None:
        intake, market = next((task for task in self.others if task.name == INTAKE), None), self.market
        if intake and intake.owner and intake.owner.live and not (market.enabled or market.quota):
            self.others.remove(intake)
            intake, market.asks = None, []
        if willing and not intake and market.enabled:
            self.others.append(intake := self.task(INTAKE, self.world.now))
        if willing and intake and not intake.owner:
            intake.owner = willing[0]  # A cordon never takes this task away.
        if self.settings.market:
            self._polling = bool(intake and intake.owner and intake.owner.live)
            waiting = sum(not task.owner for task in self.proofs)
            market.poll(waiting, self.world.settings.claims * len(willing), fetching=self._polling)
            self.world.supply = None if self._polling else sum(not t.owner or t.owner.live for t in self.proofs)

    def after_step(self, outputs: list[Output]) -> None:
        begin = self.world.now - STEP_MINUTES
        new = self._post(begin)
        self._finish(outputs, begin)
        lost = self._expire()
        claiming = [(r, n) for r in self.world.rentals.values() if (n := self.node_of(r)) and n.live and not n.cordoned]
        if self.settings.market:  # Submitting is a task too, so a cordoned node does none.
            self.market.after_step(new, lost, polled=self._polling, can_submit=bool(claiming))
        self._fail_sectors([node for rental, node in claiming if node.proves and self._lacks_storage(rental)])
        if claiming and self.storage.urls and self.world.now >= self.storage.due:
            # Assume the worst: a rental's node always gets the task.
            rental, node = min(claiming, key=lambda pair: pair[0].foreign)
            self.storage.collect(self.world.now, reached=rental.foreign or self.storage.reachable)
            self.record(self.task("StorageMetaGC", begin), node.address, self.world.now - SECOND, self.world.now)
        if live := [node for node in self.nodes.values() if node.live]:
            chore = self.task("PShareSubmit" if self.settings.market else "AlertManager", begin)
            self.record(chore, live[0].address, begin, begin + SECOND)
        self.observe()
        if any(node.live for node in self.nodes.values()):
            self._delete_dead_nodes()

    def _post(self, begin: float) -> int:
        new, self._arrived = self.world.arrived - self._arrived, self.world.arrived
        challenges, market = self.world.challenges, self.settings.market
        for n in range(new):
            # The market's flow is read from the last five minutes, so a job must not be dated before it can be seen.
            posted = self.world.now if market else begin + STEP_MINUTES * (n + 0.5) / new
            self.proofs.append(task := self.task(self.proof, posted))
            task.challenge = (n + 1) * challenges // new > n * challenges // new
        return new

    def _finish(self, outputs: list[Output], begin: float) -> None:
        free = [task for task in self.proofs if not task.owner or task.owner.live]
        attempts, in_hand = [], Counter(task.owner for task in free if task.owner and task.owner.cordoned)
        for rental, proofs, failures, busy in outputs:
            if node := self.node_of(rental):
                in_hand[node] -= proofs
                self._fail(node, rental.fault.error, failures, free)
                attempts += [(node, start, end, rental.id) for start, end in self._lay_out(node, proofs, busy)]
        self._owed.extend(sorted(attempts, key=lambda attempt: attempt[1]))
        for task in free:
            task.owner = None
        done = set(free[: len(self._owed)])
        for task in free[: len(done)]:
            node, start, end, rental_id = self._owed.popleft()
            if self.settings.market:
                self.market.prove(Job(task.id, task.posted, task.challenge), rental_id)
            else:
                task.posted = min(task.posted, max(start, begin + SECOND))
            self._attempt(task, node, start, end)
        if self.settings.market:  # A cordoned node keeps what it has not finished.
            for task, node in zip(free[len(done) :], in_hand.elements(), strict=False):
                task.owner = node
        self.proofs = [task for task in self.proofs if task not in done]

    def _lay_out(self, node: Node, proofs: int, busy: float) -> list[tuple[float, float]]:
        """Attempts that end with the step and together cover the busy time. Each overlaps the last, as in cuzk."""
        node.unshown_busy += busy
        if not proofs:
            return []
        first, each = self.world.now - node.unshown_busy, node.unshown_busy / proofs
        node.unshown_busy = 0
        return [(first + max(0, n - 1) * each, first + (n + 1) * each) for n in range(proofs)]

    def _fail(self, node: Node, error: str, failures: int, tasks: list[Task]) -> None:
        for n, task in zip(range(failures), cycle(tasks), strict=False):
            end = self.world.now - STEP_MINUTES * n / failures
            task.retries += 1
            self._attempt(task, node, end - FAST_FAILURE_MINUTES, end, error)

    def _fail_sectors(self, nodes: list[Node]) -> None:
        tried = [task for task in self.proofs if not task.owner or task.owner in nodes][
            : self.world.settings.claims * len(nodes)
        ]
        for task, node in zip(tried, cycle(nodes), strict=False):
            self._fail(node, NO_STORAGE, min(ATTEMPTS_IN_A_STEP, max(1, POREP_ATTEMPTS - task.retries)), [task])
            if task.retries >= POREP_ATTEMPTS:
                self.proofs.remove(task)
                self.stuck.append(task.id)
                self.world.withdraw(1)

    def fail_in_flight(self, node: Node, error: str) -> None:
        for task in self.proofs:
            if task.owner is node:
                self._fail(node, error, 1, [task])
                task.owner = None

    def _attempt(self, task: Task, node: Node, start: float, end: float, error: str = "") -> None:
        late = self._rng.random() < self.settings.late_share
        due = self.world.now + (self._rng.uniform(0, self.settings.late_minutes) if late else 0)
        self.record(task, node.address, start + node.skew, end + node.skew, error, due)

    def _expire(self) -> int:
        lost, self._lost = self.world.lost - self._lost, self.world.lost
        if not self.settings.market:
            del self.proofs[:lost]
        elif any(node.live for node in self.nodes.values()):  # With no node, the tables freeze.
            del self.proofs[: max(0, len(self.proofs) - self.world.waiting - len(self._owed))]
        return lost

    def _delete_dead_nodes(self) -> None:
        dead = [node for node in self.nodes.values() if self.world.now - node.last_contact > DEAD_AFTER_MINUTES]
        if dead:
            for node in dead:
                del self.nodes[node.address]
            for task in self.proofs + self.others:
                if task.owner in dead:
                    task.owner = None
            self.observe()
