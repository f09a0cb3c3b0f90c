"""Stands in for the supervisor on each simulated rental: it reports what the world shows, and obeys orders.

It calls `fleet.sync.worker_reports` directly. The real supervisor's own tests cover the routes in between.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fleet.models import Instance
from fleet.models.access import digest
from fleet.rules.lifecycle import Stage
from fleet.sync import worker_reports
from sim.account import RUNS_AFTER, Contract
from sim.simulator import Simulator
from sim.world import HEALTHY, Rental

ROUND_TRIP_EVERY = 5  # minutes


@dataclass
class Supervisor:
    """One simulated supervisor. A test sets these fields to make it misbehave."""

    round_trip_ms: float = 40
    version: str = ""  # by default the cluster's
    download_stalls: bool = False
    curio_hung: bool = False  # Curio hangs, or cuzk on a dedicated rental, until it is told to restart.
    restarts: int = 0
    measured: float = -ROUND_TRIP_EVERY
    cordoned: bool = False


class Supervisors(dict[int, Supervisor]):
    """The simulated supervisors, by instance id."""

    def __init__(self, simulator: Simulator) -> None:
        super().__init__()
        self.sim = simulator
        self.lacking: dict[str, Sequence[str]] = {}  # by image, the programs that it does not have

    def __missing__(self, instance_id: int) -> Supervisor:
        return self.setdefault(instance_id, Supervisor())

    def hang_curio(self, instance_id: int) -> None:
        self[instance_id].curio_hung = True
        self.sim.crash(instance_id, cured_by_reboot=True)

    def report(self) -> None:
        """Report for the colocated rentals. A dedicated one reports only through its link, which `sim.nodes` keeps."""
        up = (c for c in self.sim.rented.values() if self.is_up(c) and not c.dedicated)
        tokens = {digest(contract.env.get("PROOFHERD_TOKEN", "")): contract for contract in up}
        for instance in Instance.objects.filter(token_hash__in=tokens).only("token_hash", "stage"):
            self.report_for(instance, tokens[instance.token_hash or ""])

    def is_up(self, contract: Contract) -> bool:
        rental, now = contract.rental, self.sim.world.now
        started = now - rental.created >= RUNS_AFTER and not contract.held_up(now) and rental.machine.boots
        down = rental.stopped is not None or rental.offline or (rental.fault.silent and not self[rental.id].curio_hung)
        return bool(contract.env.get("PROOFHERD_URL")) and started and not down

    def report_for(self, instance: Instance, contract: Contract) -> None:
        world, rental, now = self.sim.world, contract.rental, self.sim.clock.now()
        own, key, stage, lacks = self[rental.id], instance.pk, instance.stage, self.lacking.get(contract.image, ())
        progress = 0 if lacks else 0.3 if own.download_stalls else world.boot_progress(rental) or 0
        if stage == Stage.LOADING:
            worker_reports.register(key, now)
        measuring = world.tunnel_up and world.now - own.measured >= ROUND_TRIP_EVERY
        own.measured = world.now if measuring else own.measured
        beat = worker_reports.Heartbeat(
            progress=progress,
            round_trip_ms=own.round_trip_ms if measuring else None,
            cuzk={"counters": self._counters(rental)},
            curio_version=own.version or self.sim.cluster.settings.version,
            curio_running=stage == Stage.RUNNING and rental.id not in world.without_curio,
            lacks=lacks,
        )
        orders = worker_reports.heartbeat(key, beat, now)
        restart, own.restarts = orders.restarts > own.restarts, orders.restarts
        if restart and own.curio_hung:
            rental.fault, own.curio_hung = HEALTHY, False
        order = "hold" if lacks else orders.curio
        if progress == 1 and stage != Stage.RUNNING:
            worker_reports.params_done(key, now)
            if worker_reports.bench_done(key, rental.machine.benchmark, now) and order == "run":
                worker_reports.running(key, now)
            elif not contract.dedicated:
                order, restart = "hold", True  # It never starts Curio.
        if not contract.dedicated:
            self._obey(contract, order, restart=restart)

    def _counters(self, rental: Rental) -> dict[str, object]:
        snaps = self.sim.market.snaps[rental.id]
        kinds = {"porep-c2": rental.proofs - snaps, "snap-update": snaps}
        return {"total_completed": rental.proofs, "total_failed": rental.failures, "completed_by_kind": kinds}

    def _obey(self, contract: Contract, order: str, *, restart: bool) -> None:
        sim, rental = self.sim, contract.rental
        own, node = self[rental.id], sim.cluster.node_of(rental)
        drained = own.cordoned and order == "drain" and not any(task.owner is node for task in sim.cluster.proofs)
        if restart or drained or (order != "run" and not sim.world.is_live(rental)):
            sim.stop_curio(rental.id)
        if order == "run":
            sim.start_curio(rental.id)
        if order != "hold" and own.cordoned != (order == "drain"):
            own.cordoned = not own.cordoned
            sim.cordon(contract.env["CURIO_LISTEN"], own.cordoned)
