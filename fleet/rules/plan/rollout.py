"""A new image or layout goes to one canary, which must prove, and then to the rest, a few at a time."""

from collections.abc import Sequence
from math import ceil

from fleet.rules.demand import DemandState
from fleet.rules.lifecycle import RUNNING
from fleet.rules.state import FleetState, InstanceState

BATCH = 3


def outdated(state: FleetState) -> list[InstanceState]:
    build = state.policy.build
    ours = (i for i in state.instances if i.image and i.phase in RUNNING and not i.pinned)
    return [instance for instance in ours if build.image and instance.build != build]


def the_old(instance: InstanceState, state: FleetState) -> str:
    return "the old image" if instance.layout == state.policy.layout else "the old layout"


def on_trial(state: FleetState) -> bool:
    """Whether the new image or layout has yet to prove, while workers still run one that has."""
    return bool(state.proven.image) and state.proven != state.policy.build and bool(outdated(state))


def image_for(state: FleetState, *, canary: bool) -> str:
    """The image to launch with. While a new image is on trial, only the canary gets it.

    A new layout applies at once, so that no stranger gets the cluster's secrets after the operator has ruled that out.
    """
    wait = on_trial(state) and not canary and state.proven.layout == state.policy.layout
    return state.proven.image if wait else state.policy.image


def wanted(state: FleetState, counted: Sequence[InstanceState], rate: float) -> int:
    """How many instances to launch with the new image now, where the fleet should give `rate`."""
    old = outdated(state)
    # Only real work can show that an image proves, so a rollout waits for active demand.
    if not old or state.demand.state != DemandState.ACTIVE:
        return 0
    new = [instance for instance in counted if instance.build == state.policy.build]
    if on_trial(state):
        return 0 if new or state.canary_failure or state.awaiting else 1
    booting = sum(not instance.is_live(state.now) for instance in new) + len(state.awaiting)
    staying = [instance for instance in counted if instance not in old]
    short = rate - state.other_rate - state.rate_of(staying)
    needed = max(ceil(short * len(old) / state.rate_of(old)), state.policy.min_instances - len(staying))
    return max(0, min(BATCH - booting, needed - len(state.awaiting)))
