"""A new image goes to one canary, which must prove, and then to the rest, a few at a time."""

from collections.abc import Sequence
from math import ceil

from fleet.rules.demand import DemandState
from fleet.rules.lifecycle import RUNNING
from fleet.rules.state import FleetState, InstanceState

BATCH = 3


def outdated(state: FleetState) -> list[InstanceState]:
    image = state.policy.image
    return [i for i in state.instances if image and i.image not in ("", image) and i.phase in RUNNING and not i.pinned]


def on_trial(state: FleetState) -> bool:
    """The new image has yet to prove, while workers run one that has."""
    return state.proven_image not in ("", state.policy.image) and bool(outdated(state))


def image_for(state: FleetState, *, canary: bool) -> str:
    return state.proven_image if on_trial(state) and not canary else state.policy.image


def wanted(state: FleetState, counted: Sequence[InstanceState], rate: float) -> int:
    """How many instances to launch with the new image now, where the fleet should give `rate`."""
    old = outdated(state)
    # Only work can show that an image proves.
    if not old or state.demand.state != DemandState.ACTIVE:
        return 0
    new = [instance for instance in counted if instance.image == state.policy.image]
    if on_trial(state):
        return 0 if new or state.canary_failure or state.awaiting else 1
    booting = sum(not instance.is_live(state.now) for instance in new) + len(state.awaiting)
    staying = [instance for instance in counted if instance not in old]
    short = rate - state.other_rate - state.rate_of(staying)
    needed = max(ceil(short * len(old) / state.rate_of(old)), state.policy.min_instances - len(staying))
    return max(0, min(BATCH - booting, needed - len(state.awaiting)))
