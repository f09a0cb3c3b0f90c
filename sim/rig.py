"""Wires the real manager to a simulator in one process, for tests, evals and the demo's history."""

from django.conf import settings

import curio
import vast
from curio.public_price import USUAL_BASE, PublicPrice
from curio.web import Web
from fleet.clients import Outside, StoredUsage
from sim.simulator import Simulator


def outside_of(simulator: Simulator, url: str | None = None, *, public_price: bool = False) -> Outside:
    """With `url` the client speaks HTTP to it over a socket; without, the same requests go straight in."""
    client = vast.Client(
        simulator.api_key,
        url or simulator.url,
        clock=simulator.clock,
        budget=vast.Budget(StoredUsage()),
        transport=None if url else simulator.transport(),
        secrets=settings.SECRETS,
    )
    base, transport = url or simulator.url, None if url else simulator.transport()
    market = PublicPrice(base + USUAL_BASE, transport) if public_price else None
    return Outside(client, curio.Reader(simulator.db.database()), simulator.clock, Web(base, transport), market)
