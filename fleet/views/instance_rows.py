"""The dashboard's list of instances."""

from collections.abc import Iterable, Mapping
from typing import Any

from fleet.models import Instance
from fleet.readouts import condition, layout
from fleet.rules.faults import Fault, download_left
from fleet.rules.first_proof import usual_boot
from fleet.rules.lifecycle import Phase, Stage
from fleet.rules.state import FleetState, InstanceState, Link
from fleet.rules.words import span

DOING = {
    Stage.LOADING: "Loading the image",
    Stage.REGISTERED: "Downloading parameters",
    Stage.PARAMS_DONE: "Benchmarking",
    Stage.BENCH_DONE: "Starting Curio",
    Stage.RUNNING: "Joining the cluster",
}


def by_urgency(state: FleetState, faults: Mapping[int, Fault]) -> list[InstanceState]:
    troubled = {*faults, *layout.all_held(state)}
    return sorted(state.instances, key=lambda view: (view.key not in troubled, view.is_live(state.now)))


def describe(views: Iterable[InstanceState], state: FleetState, faults: Mapping[int, Fault]) -> list[dict[str, Any]]:
    shown = {view.key: view for view in views}
    rows = Instance.objects.only("created_at", "proofs", "errors").in_bulk(shown)
    return [
        {
            "view": view,
            "row": rows[key],
            "held": held,
            "link": view.node and (view.node.link if state.hosts[view.node.host].alive else Link.DOWN),
            "condition": condition.judged(view, state.now, faults.get(key), held=bool(held)),
            "fault": faults.get(key),
            "age": span(state.now - rows[key].created_at),
            "rate": state.rate(view.config),
            "running_cost": state.running_cost(view),
            "boot": boot(view, state) if view.phase == Phase.BOOTING and not held else None,
        }
        for key, view in shown.items()
        for held in [layout.held(view, state)]
    ]


def boot(view: InstanceState, state: FleetState) -> tuple[str, float | None]:
    """How it is going, and the share done: of the download by its pace, else of this machine's usual boot."""
    doing = DOING[view.life.stage] if view.reports else "Booting"
    if (left := download_left(view)) is not None:
        return f"{doing}, {view.progress:.0%}, about {span(left)} left", view.progress
    if view.life.resumed:
        return "Starting again, with its downloads in place", None
    usual, so_far = usual_boot(view, state), state.now - view.life.since
    if so_far >= usual:
        return f"{doing}, past the usual {span(usual)}", None
    return f"{doing}, about {span(usual - so_far)} left", so_far / usual
