"""The instances of ours that an operator should look at."""

from fleet.readouts import layout
from fleet.rules.health import assess
from fleet.rules.state import FleetState


def troubles(state: FleetState) -> dict[int, str]:
    """What is wrong with each, by the instance's key: it has a fault, or something holds it from working."""
    held = {key: hindered.text for key, hindered in layout.all_held(state).items()}
    return held | {key: f"It {fault.text}." for key, fault in assess(state).faults.items()}
