"""Stands in for the supervisor on each simulated rental: it reports what the world shows, and obeys orders.

It calls `fleet.sync.worker_reports` directly. The real supervisor's own tests cover the routes in between.
"""

from dataclasses import dataclass

from fleet.models import Instance
from fleet.models.access import digest
from fleet.rules.lifecycle import Stage
from fleet.sync import worker_reports
from sim.account import RUNS_AFTER, Contract
from sim.simulator import Simulator
from sim.world import CRASH, HEALTHY

ROUND_TRIP_EVERY = 5  # minutes


@dataclass
class Supervisor:
    """A test sets these to make one misbehave."""

    round_trip_ms: float = 40
    version: str = ""  # by default the cluster's
    download_stalls: bool = False
    curio_hung: bool = False  # until it is told to restart Curio
    restarts: int = 0
    measured: float = -ROUND_TRIP_EVERY
    cordoned: bool = False


class Supervisors(dict[int, Supervisor]):
    """By instance id."""

    def __init__(self, simulator: Simulator) -> None:
        super().__init__()
        self.sim = simulator

    def __missing__(self, instance_id: int) -> Supervisor:
        return self.setdefault(instance_id, Supervisor())

    def hang_curio(self, instance_id: int) -> None:
        self[instance_id].curio_hung = True
        self.sim.crash(instance_id, cured_by_reboot=True)

    def report(self) -> None:
        tokens = {digest(c.env.get("PROOFHERD_TOKEN", "")): c for c in self.sim.rented.values() if self._is_up(c)}
        for key, token, stage in Instance.objects.filter(token_hash__in=tokens).values_list(
            "pk", "token_hash", "stage"
        ):
            self._report(key, Stage(stage), tokens[token or ""])

    def _is_up(self, contract: Contract) -> bool:
        rental, now = contract.rental, self.sim.world.now
        started = now - rental.created >= RUNS_AFTER and not contract.held_up(now) and rental.machine.boots
        down = rental.stopped is not None or rental.offline or (rental.fault.silent and not self[rental.id].curio_hung)
        return bool(contract.env.get("PROOFHERD_URL")) and started and not down

    def _report(self, key: int, stage: Stage, contract: Contract) -> None:
        world, rental, now = self.sim.world, contract.rental, self.sim.clock.now()
        own = self[rental.id]
        progress = 0.3 if own.download_stalls else world.boot_progress(rental) or 0
        if stage == Stage.LOADING:
            worker_reports.register(key, now)
        measuring = world.tunnel_up and world.now - own.measured >= ROUND_TRIP_EVERY
        own.measured = world.now if measuring else own.measured
        beat = worker_reports.Heartbeat(
            progress=progress,
            round_trip_ms=own.round_trip_ms if measuring else None,
            cuzk={"counters": {"total_completed": rental.proofs, "total_failed": rental.failures}},
            curio_version=own.version or self.sim.cluster.settings.version,
            curio_running=stage == Stage.RUNNING,
        )
        orders = worker_reports.heartbeat(key, beat, now)
        if progress == 1 and stage != Stage.RUNNING:
            worker_reports.params_done(key, now)
            if worker_reports.bench_done(key, rental.machine.benchmark, now) and orders.curio == "run":
                worker_reports.running(key, now)
            else:
                rental.fault, own.curio_hung = CRASH, True  # It never starts Curio.
        self._obey(contract, orders)

    def _obey(self, contract: Contract, orders: worker_reports.Orders) -> None:
        rental = contract.rental
        own = self[rental.id]
        if orders.restarts > own.restarts and own.curio_hung:
            rental.fault, own.curio_hung = HEALTHY, False
        own.restarts = orders.restarts
        if own.cordoned != (orders.curio == "drain"):
            own.cordoned = not own.cordoned
            sql = "UPDATE harmony_machines SET unschedulable = %s WHERE host_and_port = %s"
            self.sim.db.execute(sql, [own.cordoned, contract.env["CURIO_LISTEN"]])
