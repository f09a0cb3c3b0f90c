"""One simulated Vast.ai account and one Curio cluster, over one world, for tests and the demo."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import timedelta
from itertools import count

import httpx

from sim import wire
from sim.account import FIRST_OFFER_ID, NO_SUCH_IMAGE, Account, Contract, Hitch
from sim.clock import ManualClock, ScaledClock
from sim.cluster import Cluster, ClusterSettings
from sim.cluster_tables import RPC_PATH, ClusterTables
from sim.curio_db import ClusterDb
from sim.failures import Call, Fail
from sim.hosted_world import HostedWorld
from sim.market import Demand, Machine, WorldSettings, demand_curve, listing_of
from sim.market_tables import PRICE_PATH
from sim.proof_market import MarketSettings
from sim.vast_calls import Calls, VastSettings
from sim.vast_server import Recorded, VastServer
from sim.world import HEALTHY, STEP_MINUTES, Fault, Rental

__all__ = ["Call", "ClusterSettings", "Fail", "Machine", "MarketSettings", "Simulator", "VastSettings", "WorldSettings"]

CUZK_DOWN = (
    "error: failed to compute seal proof: cuzk porep prove failed: cuzk Prove RPC: "
    "rpc error: code = Unavailable desc = connection refused"
)
DEFAULT_ADDRESS = "127.0.0.1:12300"  # what Curio calls itself through a tunnel when CURIO_LISTEN is unset
FIRST_SLICE_ID, FIRST_FOREIGN_MACHINE_ID = 800_001, 900_001


class Simulator:
    """Safe to use from several threads. Every method first catches up with the clock. The database must be empty."""

    api_key = "simulated-vast-api-key"
    url = "http://vast.invalid"  # for `transport()`; it resolves nowhere

    def __init__(
        self,
        cluster_db: ClusterDb,
        clock: ManualClock | ScaledClock,
        *,
        seed: int = 0,
        settings: WorldSettings | None = None,
        demand: Demand | None = None,
        machines: Iterable[Machine] | None = None,
        vast: VastSettings | None = None,
        cluster: ClusterSettings | None = None,
    ) -> None:
        settings, vast = settings or WorldSettings(), vast or VastSettings()
        cluster = cluster or ClusterSettings()
        selling = cluster.market or settings.hidden  # Each implies the other.
        settings, cluster = replace(settings, hidden=selling), replace(cluster, market=selling)
        self.clock, self.start, self.db = clock, clock.now(), cluster_db
        self.world = HostedWorld(seed, settings if demand is None else replace(settings, demand=demand), machines)
        self.account = Account(self.world, self.start, vast.credit)
        self.cluster = Cluster(self.world, cluster)
        self.market = self.cluster.market  # the truth about sales
        self.app = wire.wsgi_app(self._handle)
        self._tables = ClusterTables(self.cluster, cluster_db, self.start)
        self._vast = VastServer(Calls(self.account, vast, self.api_key))
        self._foreign_ids = count(FIRST_FOREIGN_MACHINE_ID)
        self._lock = threading.RLock()

    # Time

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the world at the clock's time; what the block changes then reaches the tables."""
        with self._lock:
            self._tables.read_switches()
            self.cluster.observe()
            now = max(self.world.now, (self.clock.now() - self.start) / timedelta(minutes=1))
            while (self.world.steps + 1) * STEP_MINUTES <= now:
                outputs = self.world.step()
                self.account.enforce()
                self.cluster.after_step(outputs)
            self.world.now = now
            self.account.enforce()
            self.cluster.observe()
            try:
                yield
            finally:
                self.cluster.observe()
                self._tables.write()

    def sync(self) -> None:
        with self.changing():
            pass

    def advance(self, minutes: float = 0, hours: float = 0) -> None:
        if not isinstance(self.clock, ManualClock):
            raise TypeError("Only a ManualClock can be advanced.")
        self.clock.advance(timedelta(minutes=minutes, hours=hours))
        self.sync()

    # HTTP

    def transport(self) -> httpx.BaseTransport:
        return wire.InProcessTransport(self.app)

    def serve(self, port: int = 0) -> AbstractContextManager[str]:
        """Serve Vast.ai's API, Curio's web RPC and the public price on loopback, and give the URL."""
        return wire.serve(self.app, port)

    def _handle(self, request: wire.Request) -> wire.Reply:
        with self.changing():
            if request.path == RPC_PATH:
                return self._tables.rpc(request)
            if request.path == PRICE_PATH:
                return self._tables.market.public_price()
            try:
                return self._vast.handle(request)
            finally:
                for contract in self.account.open():
                    if not (contract.rental.foreign or contract.rental.id in self.cluster.workers):
                        self._place_node(contract.rental.id, contract)

    def _place_node(self, id: int, contract: Contract) -> None:
        if contract.dedicated:  # Only `nodes` knows its address, and starts it.
            self.world.without_curio.add(id)
            return
        env = contract.env
        self.cluster.workers[id] = str(env.get("CURIO_LISTEN", DEFAULT_ADDRESS)), str(env.get("CURIO_NODE_NAME", ""))
        self.cluster.titles[id] = str(env.get("CURIO_LAYERS", "snark-provider")).split(",")

    def fail_next(self, call: Call | str, how: Fail | str, times: float = 1, after: int = 0) -> None:
        """Let `after` such calls through, then fail `times` of them; `math.inf` lasts until `stop_failing`."""
        with self._lock:
            self._vast.failures.add(Call(call), Fail(how), times, after)

    @property
    def failures_to_come(self) -> bool:
        return self._vast.failures.pending

    def stop_failing(self) -> None:
        with self._lock:
            self._vast.failures.clear()

    # The truth

    @property
    def calls(self) -> list[Recorded]:
        return self._vast.record

    def calls_to(self, call: Call | str) -> list[Recorded]:
        return [entry for entry in self.calls if entry.call == Call(call)]

    @property
    def rented(self) -> dict[int, Contract]:
        """The instances made through the API and not destroyed, stopped ones included, by id."""
        with self.changing():
            return {c.rental.id: c for c in self.account.open() if not c.rental.foreign}

    @property
    def live(self) -> list[int]:
        """The ids of the rented instances whose worker is alive."""
        with self._lock:
            return [id for id, contract in self.rented.items() if self.world.is_live(contract.rental)]

    @property
    def dph(self) -> float:
        """What the rented instances cost an hour now."""
        with self._lock:
            return sum(sum(contract.rental.rates[-1][1:]) for contract in self.rented.values())

    @property
    def bill(self) -> float:
        """What instances made through the API have cost so far."""
        with self.changing():
            return self.world.spent()

    @staticmethod
    def offer_id(machine_id: int) -> int:
        """The id of the machine's first offer, which holds until `reissue_offer`."""
        return FIRST_OFFER_ID + machine_id

    # The market

    def reissue_offer(self, machine_id: int) -> int:
        """Give the machine's offer a new id, and return it. The old id can be neither found nor rented."""
        with self.changing():
            self.account.reissues[machine_id] += 1
            return self.account.offer_id(machine_id)

    def set_price(self, machine_id: int, dph: float) -> None:
        """Set the machine's price for rentals from now on."""
        with self.changing():
            self.world.machines[machine_id] = replace(self.world.machines[machine_id], price=dph)

    def add_slice(self, machine_id: int, gpus: Iterable[int]) -> int:
        """Also offer these GPUs of the machine, numbered from 0. Returns an id to use in place of a machine's."""
        with self.changing():
            whole, slices, gpus = self.world.machines[machine_id], self.account.slices, frozenset(gpus)
            listing, id = listing_of(whole, self.world.settings), FIRST_SLICE_ID + len(slices)
            slices.setdefault(machine_id, (machine_id, frozenset(range(listing.num_gpus))))
            share, disk = len(gpus) / listing.num_gpus, listing.disk_dph(self.world.settings.disk_gb)
            part = replace(listing, num_gpus=len(gpus), ram_gb=listing.ram_gb * share, cores=listing.cores * share)
            price, benchmark = (whole.price - disk) * share + disk, whole.benchmark * share
            self.world.machines[id] = replace(whole, id=id, price=price, benchmark=benchmark, listing=part)
            slices[id], self.world.taken_until[id] = (machine_id, gpus), 0
            return id

    # The proof market

    def set_proof_price(self, usd: float) -> None:
        """Set what one unit pays from now on."""
        with self.changing():
            self.world.price = lambda hours: usd

    def set_market(self, *, enabled: bool = True, wallet: str = "", ask: int | None = None) -> None:
        """As an operator would in Curio's web UI. `ask` is in attoFIL."""
        with self.changing():
            self._tables.market.set_meta(enabled, wallet or self.market.wallet, self.market.ask if ask is None else ask)

    # Work

    def set_demand(self, demand: Demand) -> None:
        with self.changing():
            self.world.demand = demand_curve(demand, self.world.seed)

    def add_burst(self, proofs: int, minutes_old: float = 0) -> None:
        with self.changing():
            self.cluster.add_burst(proofs, minutes_old)

    def add_tasks(self, tasks: int, name: str = "TreeRC", owner: int | None = None) -> None:
        """Tasks that are not our proofs. They stay, unowned or with that instance, until `remove_tasks`."""
        with self.changing():
            node = None if owner is None else self.cluster.node_of(self._rental(owner))
            if owner is not None and node is None:
                raise ValueError(f"Instance {owner} has no Curio node to own a task.")
            self.cluster.others += [self.cluster.task(name, self.world.now, node) for _ in range(tasks)]

    def remove_tasks(self, name: str) -> None:
        with self.changing():
            self.cluster.others = [task for task in self.cluster.others if task.name != name]

    def write_history(
        self,
        address: str,
        proofs: int,
        errors: int = 0,
        *,
        rate: float = 55,
        minutes_ago: float = 0,
        error: str = CUZK_DOWN,
    ) -> None:
        """Back-to-back attempts at `rate` an hour, the last ending `minutes_ago`, with the errors spread among them."""
        with self.changing():
            each, attempts = 60 / rate, proofs + errors
            for n in range(attempts):
                start = self.world.now - minutes_ago - (attempts - n) * each
                failed = (n + 1) * errors // attempts > n * errors // attempts
                task = self.cluster.task(self.cluster.proof, start)
                self.cluster.record(task, address, start, start + each, error if failed else "")

    # Curio's nodes and set-up

    def start_curio(self, instance_id: int, worker: tuple[str, str] | None = None, titles: Sequence[str] = ()) -> None:
        """`worker` is its address and name, where the rental's environment does not give them."""
        if instance_id in self.world.without_curio:
            with self.changing():
                self.world.without_curio.remove(instance_id)
                if worker:
                    self.cluster.workers[instance_id], self.cluster.titles[instance_id] = worker, titles

    def stop_curio(self, instance_id: int, failing: str = "") -> None:
        """With `failing`, the proofs that it holds first fail with that error."""
        if instance_id not in self.world.without_curio:
            with self.changing():
                if failing and (node := self.cluster.node_of(self._rental(instance_id))):
                    self.cluster.fail_in_flight(node, failing)
                self.world.without_curio.add(instance_id)

    def cordon(self, address: str, flag: bool = True) -> None:
        self.db.execute("UPDATE harmony_machines SET unschedulable = %s WHERE host_and_port = %s", [flag, address])

    def set_layer(self, title: str, config: str) -> None:
        """A node reads its layers only as it starts."""
        with self.changing():
            self.cluster.layers[title] = config
            self.db.execute("DELETE FROM harmony_config WHERE title = %s", [title])
            self.db.execute("INSERT INTO harmony_config (title, config) VALUES (%s, %s)", [title, config])

    def add_storage(self, url: str) -> None:
        with self.changing():
            self.cluster.storage.urls[f"path at {url}"] = url

    def cut_storage(self, cut: bool = True) -> None:
        """Cut the rentals' nodes off from storage: their pings fail, and so do own sectors."""
        with self.changing():
            self.cluster.storage.reachable = not cut

    def add_stuck_sectors(self, sectors: int) -> None:
        with self.changing():
            self.cluster.stuck += [self.cluster.task("PoRep", self.world.now).id for _ in range(sectors)]

    # Faults. A stop and start cures what a reboot cures.

    def crash(self, instance_id: int, *, cured_by_reboot: bool = False) -> None:
        """End the worker's heartbeat, while Vast.ai still shows the instance running, and bills."""
        self._set_fault(instance_id, Fault(cured_by_reboot, silent=True))

    def fail_tasks(
        self, instance_id: int, error: str = CUZK_DOWN, *, share: float = 1, cured_by_reboot: bool = False
    ) -> None:
        error = error if error.startswith(("error: ", "unspecified error", "preempted")) else f"error: {error}"
        self._set_fault(instance_id, Fault(cured_by_reboot, failing=share, error=error))

    def collapse_output(self, instance_id: int, *, share: float = 0.05, cured_by_reboot: bool = False) -> None:
        self._set_fault(instance_id, Fault(cured_by_reboot, output=share))

    def mend(self, instance_id: int) -> None:
        self._set_fault(instance_id, HEALTHY)

    def cut_tunnel(self) -> None:
        """Every rented worker goes silent; foreign workers do not. No reboot cures it."""
        with self.changing():
            self.world.tunnel_up = False

    def restore_tunnel(self) -> None:
        with self.changing():
            self.world.tunnel_up = True

    def fail_image_pull(self, times: float = 1, message: str = NO_SUCH_IMAGE) -> None:
        """The next instances created stay `loading` until Vast.ai stops them. No reboot cures it."""
        with self.changing():
            self.account.hitch, self.account.hitches = Hitch("loading", message, stops=True), times

    def hold_up_start(self, status: str, message: str, minutes: float = math.inf, times: float = 1) -> None:
        """The next instances that are created show this status for so long, and only then boot. See `Hitch`."""
        with self.changing():
            self.account.hitch, self.account.hitches = Hitch(status, message, minutes), times

    def vast_stops(self, instance_id: int) -> None:
        """Have Vast.ai stop the instance unasked. A start cures that, if the GPU is free; a reboot does not."""
        with self.changing():
            self.world.halt(self._rental(instance_id))

    def host_offline(self, instance_id: int, offline: bool = True) -> None:
        """Make the instance silent and unbilled, until this is called with False. No reboot cures it."""
        with self.changing():
            rental = self._rental(instance_id)
            rental.offline = offline
            self.world.reprice(rental)

    def end_contract(self, instance_id: int, in_minutes: float = 0) -> None:
        """End the contract in so many minutes. The instance stops for good at the end of that step."""
        with self.changing():
            self._rental(instance_id).ends = self.world.now + in_minutes

    def take_machine(self, machine_id: int, hours: float = 12) -> None:
        """Someone else rents a free machine, or one on which our instance is stopped."""
        with self.changing():
            if not self.world.is_free(machine_id):
                raise ValueError(f"Machine {machine_id} is not free.")
            self.world.taken_until[machine_id] = self.world.now + hours * 60

    def _set_fault(self, instance_id: int, fault: Fault) -> None:
        with self.changing():
            self._rental(instance_id).fault = fault
            if fault.error and instance_id in self.account.contracts:
                self.account.contracts[instance_id].log += f"{fault.error}\n"

    def _rental(self, instance_id: int) -> Rental:
        if instance_id not in self.world.rentals:
            raise ValueError(f"There is no instance {instance_id}.")
        return self.world.rentals[instance_id]

    # Money, and what is not ours

    def set_credit(self, usd: float) -> None:
        with self.changing():
            self.account.adjustment += usd - self.account.credit

    def top_up(self, usd: float) -> None:
        with self.changing():
            self.account.top_ups.append((self.account.now, usd))

    def add_foreign_instance(
        self, label: str | None = None, *, dph: float = 0.40, address: str | None = None, rate: float = 55
    ) -> int:
        """An instance on the account that we did not rent; gives its id. With an address, it proves for the cluster."""
        with self.changing():
            rental = self._place_foreign(dph, rate if address else 0, address, label or "")
            self.account.contracts[rental.id] = Contract(rental, label, image="pytorch/pytorch")
            return rental.id

    def add_foreign_worker(self, rate: float, address: str | None = None, name: str = "own-hardware") -> int:
        """A Curio node that is not on Vast.ai; gives an id that the faults above accept."""
        with self.changing():
            return self._place_foreign(0, rate, address or f"10.0.0.1:{12300 + len(self.cluster.workers)}", name).id

    def _place_foreign(self, dph: float, rate: float, address: str | None, name: str) -> Rental:
        machine = Machine(next(self._foreign_ids), price=dph, benchmark=rate, boot_hours=0)
        rental = self.world.place(machine, foreign=True)
        if address:
            self.cluster.workers[rental.id] = address, name
        return rental
