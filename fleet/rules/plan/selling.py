"""How much capacity the proof market calls for. The market offers us jobs only as fast as we prove them."""

from math import sqrt
from statistics import median

from fleet.rules.hardware import UNKNOWN_GPU_RATE
from fleet.rules.lifecycle import Phase
from fleet.rules.plan import scouting
from fleet.rules.plan.outlook import flow
from fleet.rules.plan.want import Want
from fleet.rules.sales import FULL_FOR
from fleet.rules.state import FleetState

GROWTH, LEAST_STEP = 2, 2  # A step of growth multiplies the capacity by GROWTH, and adds at least LEAST_STEP machines.
# A queue that filled within minutes has turned jobs away, so we guess the flow at this multiple of the rate at which we
# took them.
RUSH = 1.5
SURE = 1.0  # the margin for error in the flow, in standard deviations
UNPRICED_USE = 0.1  # With no price, a machine is worth keeping if there is work for this share of it.
BOOT_USE = 0.25  # While the queue is full, another machine needs work for this share of it beyond breaking even.


def want(state: FleetState, live_rate: float) -> Want:
    sales, demand = state.sales, state.demand
    machine = median([state.rate(i.config) for i in state.instances] or [UNKNOWN_GPU_RATE])
    if sales.outgrown(state.now):
        return _outgrown(state, live_rate, machine)
    hours = sales.flow_hours
    jobs, doubt = (flow(demand), sqrt(4 * demand.rate_1h)) if hours is None else (sales.flow, sales.doubt)
    paid = min(state.policy.target_rate, sales.paid_share * jobs)
    # The last machine must be busy enough to earn its cost.
    enough = paid - _break_even_use(state) * machine
    least = max(0, enough - (BOOT_USE * machine if sales.full_since else SURE * doubt))
    grow_below = least * (demand.sustained and (hours is None or sales.sure))
    # New workers take many jobs at once, so a surplus of workers takes a while to show.
    spare = hours is None or sales.sure or not jobs or (hours >= 0.25 and not demand.waiting)
    shrink_to = max(enough + SURE * doubt, _keeps_one(state)) if spare and not sales.full_since else None
    why = f"The market offers {jobs:.0f} jobs/h{_challenges(state)}"
    return Want(enough if live_rate < grow_below else paid, why, grow_below, shrink_to)


def _outgrown(state: FleetState, live_rate: float, machine: float) -> Want:
    """The capacity to want when the market offers more than we take, and we cannot see how much more."""
    sales, why = state.sales, f"The market's queue stays full{_challenges(state)}"
    if any(i.is_live(state.now) and state.now - i.life.since < FULL_FOR for i in state.instances):
        return Want(live_rate, f"{why}, but a worker has only just joined")

    def paid(flow: float) -> float:
        """The capacity to ask for. Growth rounds up to a machine, so taking half of one off rounds to the nearest."""
        return max(1, min(state.policy.target_rate, sales.paid_share * flow) - machine / 2)

    alone = live_rate < 1.5 * machine
    guess = _first_guess(state, live_rate, machine) if alone else _next_guess(state, live_rate, machine)
    # A queue that filled at once may mean that the last flow is back. Parked workers, if any, test that first.
    hope = max(guess, sales.last_flow) if sales.rush else guess
    if alone and not any(i.phase == Phase.STOPPED or i.life.resumed for i in state.instances):
        guess = hope
    booting = not alone and any(i.phase == Phase.BOOTING and not i.life.resumed for i in state.instances)
    return Want(
        paid(guess),
        why,
        grow_below=max(0, paid(guess) - machine) if booting else paid(guess),
        # Workers that would get only unpaid challenges are released, except for one.
        shrink_to=max(1, sales.paid_share * hope) if sales.paid_share < 1 else None,
        restart_to=paid(hope),
    )


def _first_guess(state: FleetState, live_rate: float, machine: float) -> float:
    """Guesses the market's flow when a single worker cannot keep up."""
    return max(_multiplied(live_rate, machine), RUSH * state.sales.rush)


def _next_guess(state: FleetState, live_rate: float, machine: float) -> float:
    """Guesses the market's flow when several workers cannot keep up."""
    if state.sales.last_flow > live_rate + machine / 2:
        return state.sales.last_flow
    guess, most = _multiplied(live_rate, machine), state.policy.target_rate
    if guess > most and state.sales.price:  # The flow may well be below target_rate, so go half way.
        return max((live_rate + most) / 2, live_rate + machine)
    return guess


def _multiplied(live_rate: float, machine: float) -> float:
    return max(GROWTH * live_rate, live_rate + LEAST_STEP * machine)


def _break_even_use(state: FleetState) -> float:
    price, cost = state.sales.price, state.sales.cheapest
    return min(1, cost / price.now) if price and price.now and cost and not price.is_floor else UNPRICED_USE


def _keeps_one(state: FleetState) -> bool:
    """Whether the last worker stays. It watches the market for `idle_minutes`, and also stays to do challenges."""
    sales, demand = state.sales, state.demand
    if not demand.rate_15m:
        return scouting.keeps_lookout(state) or not (demand.idle_long or scouting.has_looked(state))
    return sales.paid_share < 1 or (sales.flow_hours or 0) < max(1, state.policy.idle_minutes / 60)


def _challenges(state: FleetState) -> str:
    share = 1 - state.sales.paid_share
    return f" ({share:.0%} unpaid challenges, which buy slots)" if share else ""
