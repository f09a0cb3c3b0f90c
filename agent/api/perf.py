"""How machines and instances have done."""

from django.http import HttpRequest
from ninja import Router, Schema

from fleet import clock, snapshot
from fleet.readouts import performance

router = Router(tags=["agent"])


class PerfOut(Schema):
    machines: list[performance.MachinePerf]
    instances: list[performance.InstancePerf]


@router.get("/agent/perf", response=PerfOut)
def perf(request: HttpRequest) -> dict[str, object]:
    """Each machine's record and each present instance. `errors` are those that are the machine's fault."""
    state = snapshot.load(clock.now())
    return {"machines": performance.machines(state), "instances": performance.instances(state)}
