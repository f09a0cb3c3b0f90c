"""Decides when parking pays. A stopped instance keeps its downloads, but its disk still bills."""

from datetime import timedelta
from statistics import median

from fleet.rules.demand import HOUR
from fleet.rules.lifecycle import RUNNING, Cause, Phase
from fleet.rules.plan import rollout
from fleet.rules.plan.outlook import DAY
from fleet.rules.plan.sizing import HORIZON_HOURS
from fleet.rules.record import PRIOR_BOOT_HOURS
from fleet.rules.state import FleetState, InstanceState, Stance
from fleet.rules.words import span

RESTART_HOURS = 0.25
# A parked instance is less likely to be wanted soon while the market's flow is steady or its price is too low.
CHANCE_TO_BE_WANTED = 0.3
# Anyone may rent a parked instance's GPU, so we assume that a restart has a little better than even odds.
CHANCE_TO_RESTART = 0.6
GOOD_VALUE = 1.3  # times the fleet's median cost per proof
WANTED_SHARE = 0.3  # A parked instance is wanted once there is work for this share of its rate.
# Within this time an outage may end, and money already spent stops counting against the daily budget.
KEEP_HELD = timedelta(hours=24)
LEAST_CONTRACT = timedelta(hours=6)


def worth(instance: InstanceState, state: FleetState) -> timedelta:
    """How long the instance can stay parked before its disk has cost more than a restart would save."""
    boot_hours = state.record(instance.config).boot_hours or PRIOR_BOOT_HOURS
    saving = CHANCE_TO_RESTART * (instance.download + instance.dph * max(0.0, boot_hours - RESTART_HOURS))
    sales = state.sales
    if sales.price and (
        (sales.under_cost and sales.price.public) or (sales.sure and sales.flow > state.policy.idle_rate)
    ):
        saving *= CHANCE_TO_BE_WANTED
    return HOUR * min(state.policy.park_hours, saving / max(instance.disk_dph, 1e-6))


def wanted_in(instance: InstanceState, state: FleetState) -> timedelta | None:
    """How soon the daily peak will need this instance as well as the cheaper ones. None with no daily pattern."""
    if not state.outlook or state.demand.market or state.sales.under_cost:
        return None
    cost = state.running_cost(instance)
    cheaper = (i for i in state.instances if i.phase in (*RUNNING, Phase.STOPPED) and state.running_cost(i) < cost)
    enough = state.other_rate + state.rate_of(cheaper) + WANTED_SHARE * state.rate(instance.config)
    # An instance that is being released has just been found unwanted for the next few hours, so skip those.
    first = 0 if instance.phase == Phase.STOPPED else HORIZON_HOURS - 1
    return HOUR * next((hour for hour in range(first, DAY) if state.outlook[hour] > enough), DAY)


def is_good_value(instance: InstanceState, state: FleetState) -> bool:
    """Whether the instance is good enough to park. It would be started again before any offer is looked at."""
    if (due := wanted_in(instance, state)) and due > worth(instance, state):
        return False
    typical = median(state.running_cost(other) for other in state.instances)
    return state.running_cost(instance) <= GOOD_VALUE * typical and not unfit(instance, state)


def unfit(instance: InstanceState, state: FleetState) -> str:
    """Why the instance will never be started again, or "" if it may be."""
    if state.stance(instance.config.machine_id) == Stance.BLOCKED:
        return "its machine is blocked"
    if instance.ends_at and instance.ends_at - state.now < LEAST_CONTRACT:
        return "its contract is nearly over"
    if instance.image and state.proven == state.policy.build != instance.build:
        return f"it has {rollout.the_old(instance, state)}"
    return ""


def may_start(instance: InstanceState, state: FleetState) -> bool:
    """Whether the plan may start this stopped instance."""
    asked = any(rental.config == instance.config for rental in state.awaiting)
    refused = instance.life.cause == Cause.ORDERED or instance.config.machine_id in state.rejected
    return not (asked or refused or instance.overpriced or unfit(instance, state))


def expiry(instance: InstanceState, state: FleetState) -> str:
    """Why to destroy a stopped instance now; empty to keep it."""
    if why := unfit(instance, state):
        return f"It is stopped, and {why}."
    if instance.life.cause == Cause.ORDERED:
        return ""
    stopped_for = state.now - max(filter(None, (instance.life.since, state.resumed_at, instance.freed_at)))
    due = wanted_in(instance, state)
    if due is not None and due <= worth(instance, state) and stopped_for < HOUR * state.policy.park_hours:
        return ""
    held = instance.life.cause in (Cause.HOLD, Cause.LIMIT, Cause.STORAGE)
    if stopped_for >= max(worth(instance, state), KEEP_HELD if held else timedelta()):
        return f"It has been stopped for {span(stopped_for)}, and keeping its disk no longer pays."
    return ""
