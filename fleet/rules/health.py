"""Whether so many instances fail together that the cause must lie elsewhere."""

from dataclasses import dataclass, replace

from fleet.rules.faults import Fault, fault_of
from fleet.rules.lifecycle import RUNNING, Assessed, Phase
from fleet.rules.state import FleetState, InstanceState

OUTAGE_LEAST = 3


@dataclass(frozen=True, slots=True)
class Health:
    faults: dict[int, Fault]  # by instance key, with blame lifted where the cause may be shared
    suspects: tuple[InstanceState, ...] = ()  # the instances that are failing together
    outage: bool = False  # Whether the fleet is held. Suspects without an outage mean that a probe has proved.

    @property
    def troubled(self) -> bool:
        return self.outage or bool(self.suspects)

    def of(self, instance: InstanceState) -> Assessed:
        return Assessed(self.troubled, instance in self.suspects, instance.key in self.faults)

    def sound(self, instance: InstanceState, state: FleetState) -> bool:
        return instance.is_live(state.now) and instance.key not in self.faults


def assess(state: FleetState) -> Health:
    running = [i for i in state.instances if i.phase in RUNNING]
    faults = {i.key: fault for i in running if (fault := fault_of(i, state))}
    if not faults and not state.outage_since:
        return Health(faults)
    failing = [i for i in running if i.key in faults and faults[i.key].shared and not i.life.probe]
    workers = [i for i in running if i.phase == Phase.WORKING]
    failing_workers = [i for i in failing if i.phase == Phase.WORKING]
    together = _most(failing, running) or _most(failing_workers, workers)
    proving = [i for i in running if i.key not in faults and _proves(i, state)]
    # Removing the failing instances does not end an outage. One of them must recover, or a probe must prove.
    lasting = bool(state.outage_since) and not state.demand.idle_long and not any(i.life.suspect for i in proving)
    troubled = together or lasting
    # Two failing workers are too few for an outage. But if every worker has the same fault, no machine is blamed.
    everyone = len(failing_workers) == len(workers) > 1 and len({faults[i.key].code for i in workers}) == 1
    for instance in running:
        fault = faults.get(instance.key)
        if fault and fault.shared and (troubled or instance.life.suspect or (everyone and instance in workers)):
            faults[instance.key] = replace(fault, blame=False)
    suspects = tuple(i for i in failing if together or (lasting and i.life.suspect))
    return Health(faults, suspects, outage=troubled and not any(i.life.probe for i in proving))


def _most(some: list[InstanceState], of: list[InstanceState]) -> bool:
    return len(some) >= OUTAGE_LEAST and 2 * len(some) > len(of)


def _proves(instance: InstanceState, state: FleetState) -> bool:
    return instance.is_live(state.now) and (instance.recent_proofs > 0 or not state.demand.waiting)
