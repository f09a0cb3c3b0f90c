"""A fleet that sells, on machines of 70 proofs/h at $0.95/h that boot in an hour and stay free while parked."""

from dataclasses import replace

from sim.market import SELLING_WORLD
from sim.simulator import ClusterSettings, MarketSettings

GOOD, POOR = 0.03, 0.008  # dollars a proof. It costs 0.0136.
FIL_USD = MarketSettings().fil_usd
WORLD = replace(SELLING_WORLD, market_size=12, boot_hours=(1, 1), restart_chance=1, prices=(GOOD,))
POLICY = {"sizing": "follow", "offer_filter": "", "fil_usd": FIL_USD, "nominal_rates": {"RTX 4090": 70}}


def seller(make_herd, demand=450, *, world=(), market=(), public=True, web=True, seed=0, **policy):
    return make_herd(
        demand=demand,
        machines=[],
        seed=seed,
        settings=replace(WORLD, **dict(world)),
        cluster=ClusterSettings(selling=MarketSettings(**dict(market))),
        policy=POLICY | policy,
        reports=True,
        web=web,
        public_price=public,
    )


def working(herd, workers):
    """Boots so many, and holds the fleet to that size or less."""
    herd.policy(min_instances=workers, max_instances=workers)
    herd.cycles(0.1, 10, 55, 5)
    assert len(herd.sim.live) == workers
    herd.policy(min_instances=0)
    return herd


def share_taken(herd, minutes):
    """Of the jobs on offer in the next minutes."""
    world = herd.sim.world
    offered, taken = world.offered, world.arrived
    herd.run(minutes=minutes)
    return (world.arrived - taken) / (world.offered - offered)


def running(herd):
    return [instance for instance in herd.state.instances if instance.phase != "stopped"]
