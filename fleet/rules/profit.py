"""Whether market work pays for a machine. With no `fil_usd`, it always does."""

from dataclasses import replace
from datetime import timedelta

from fleet.rules.sales import Sales
from fleet.rules.state import FleetState, InstanceState
from fleet.rules.words import per_thousand

# A worker that is parked for its cost must not be started again on the next small move of the price.
START_MARGIN = 1.05
# With no instance rented, the lowest cost is forgotten after this long, so that offers are looked at again.
COST_LASTS = timedelta(hours=6)


def loses(instance: InstanceState, state: FleetState) -> bool:
    """Whether the market has paid less than the instance's running cost for 15 minutes."""
    price = state.sales.price
    return bool(price and price.lately is not None and price.lately < state.running_cost(instance))


def costed(state: FleetState, best_offer: float | None = None) -> Sales:
    """The state's sales, with what our fleet can do and at what cost."""
    sales, now = state.sales, state.now
    working = (i for i in state.instances if i.is_live(now) and not i.restraint)
    sales = replace(sales, capacity=state.other_rate + state.rate_of(working))
    if cheapest := min(map(state.running_cost, state.instances), default=best_offer):
        sales = replace(sales, cheapest=cheapest, cheapest_at=now)
    elif sales.cheapest_at and now - sales.cheapest_at > COST_LASTS:
        sales = replace(sales, cheapest=None, cheapest_at=None)
    return replace(sales, under_cost_since=(sales.under_cost_since or now) if sales.under_cost else None)


def against(cost: float, state: FleetState, *, scout: bool = False) -> str:
    """Why market work does not justify this cost per unit, or "" if it does.

    Our own ask is only a floor on the price, so it is never a reason to refuse a scout.
    """
    price = state.sales.price
    if not price:
        return ""
    if price.is_floor:
        justified = scout or (price.now >= cost and not state.sales.under_cost)
        return "" if justified else "the market's price is not known until a worker has been paid"
    paid = price.now if price.public or price.lately is None else min(price.now, price.lately)
    return f"it would cost {per_thousand(cost)}, and the market pays {per_thousand(paid)}" if paid < cost else ""


def start_cost(instance: InstanceState, state: FleetState) -> float:
    return START_MARGIN * state.running_cost(instance)


def pays_for(instance: InstanceState, state: FleetState) -> bool:
    return not against(start_cost(instance, state), state)
