"""Wires the real manager to a simulator in one process, for tests, evals and the demo's history."""

from django.conf import settings

import curio
import vast
from curio.web import Web
from fleet.clients import Outside, StoredUsage
from sim.simulator import Simulator


def outside_of(simulator: Simulator, url: str | None = None) -> Outside:
    """With `url` the client speaks HTTP to it over a socket; without, the same requests go straight in."""
    client = vast.Client(
        simulator.api_key,
        url or simulator.url,
        clock=simulator.clock,
        budget=vast.Budget(StoredUsage()),
        transport=None if url else simulator.transport(),
        secrets=settings.SECRETS,
    )
    web = Web(url or simulator.url, None if url else simulator.transport())
    return Outside(client, curio.Reader(simulator.db.database()), simulator.clock, web)
