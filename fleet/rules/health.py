"""Whether so many instances fail together that the cause must lie elsewhere."""

from dataclasses import dataclass, replace

from fleet.rules.faults import Fault, fault_of
from fleet.rules.state import RUNNING, FleetState, InstanceState, Phase

OUTAGE_LEAST = 3


@dataclass(frozen=True, slots=True)
class Health:
    faults: dict[int, Fault]  # by instance key, with blame lifted where the cause may be shared
    suspects: tuple[InstanceState, ...] = ()  # failing together
    outage: bool = False  # the fleet is held; suspects with no outage mean that a probe has proved

    def sound(self, instance: InstanceState, state: FleetState) -> bool:
        return instance.is_live(state.now) and instance.key not in self.faults


def assess(state: FleetState) -> Health:
    running = [i for i in state.instances if i.phase in RUNNING]
    faults = {i.key: fault for i in running if (fault := fault_of(i, state))}
    if not faults and not state.outage_since:
        return Health(faults)
    failing = [i for i in running if i.key in faults and faults[i.key].shared and not i.probe]
    workers = [i for i in running if i.phase == Phase.WORKING]
    failing_workers = [i for i in failing if i.phase == Phase.WORKING]
    together = _most(failing, running) or _most(failing_workers, workers)
    proving = [i for i in running if i.key not in faults and _proves(i, state)]
    # Sending the failing away does not end an outage. One of them must recover, or a probe must prove.
    lasting = bool(state.outage_since) and not state.demand.idle_long and not any(i.suspect for i in proving)
    troubled = together or lasting
    # Two are too few to hold the fleet for, but the same fault on both is still no machine's.
    everyone = len(failing_workers) == len(workers) > 1 and len({faults[i.key].code for i in workers}) == 1
    for instance in running:
        fault = faults.get(instance.key)
        if fault and fault.shared and (troubled or instance.suspect or (everyone and instance in workers)):
            faults[instance.key] = replace(fault, blame=False)
    suspects = tuple(i for i in failing if together or (lasting and i.suspect))
    return Health(faults, suspects, outage=troubled and not any(i.probe for i in proving))


def _most(some: list[InstanceState], of: list[InstanceState]) -> bool:
    return len(some) >= OUTAGE_LEAST and 2 * len(some) > len(of)


def _proves(instance: InstanceState, state: FleetState) -> bool:
    return instance.is_live(state.now) and (instance.recent_proofs > 0 or not state.demand.waiting)
