"""Markets whose machines differ in hardware, as real ones do."""

from itertools import count

from sim.listings import REAL, Bounds, Listing
from sim.simulator import Machine

_SMALL = Listing("RTX 3090", 1, 860, 24, 64, 12, 0.15, 0.2, 0.004)


def machines_of(listings):
    return [
        Machine(id, each.gpu, each.dph_base + each.disk_dph(250), Bounds().rate(each), listing=each)
        for id, each in zip(count(1), listings)
    ]


def real_market():
    """The real offers that could prove, under a search's worth of cheaper ones that cannot."""
    return machines_of([*REAL, *70 * [_SMALL]])
