"""The demo's world: a past made by the real monitor and cycle, then a present that beat manages."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

from django.conf import settings
from django.db import transaction
from django.test import override_settings

import curio
import vast
from agent import cycle
from curio.public_price import USUAL_BASE, PublicPrice
from curio.web import Web
from fleet import clock
from fleet.clients import Outside, StoredUsage
from fleet.models import change_policy
from sim import demo_story
from sim.clock import ManualClock, ScaledClock
from sim.curio_db import SqliteCluster, SqliteDatabase
from sim.demo_logs import LoggingNodes
from sim.market import REAL_LIMITS, REAL_WORLD
from sim.nodes import Nodes
from sim.rig import outside_of
from sim.simulator import ClusterSettings, MarketSettings, Simulator, VastSettings
from sim.supervisors import Supervisors

MARKET = MarketSettings(snap_share=0.2)
WORLD = replace(REAL_WORLD, prices=(0.024, 0.028, 0.032), price_hours=(6, 18), deadline_hours=0.75)
POLICY = {
    "mode": "auto",
    "sizing": "follow",
    "layout": "dedicated",
    "image": "example/proofherd-worker:demo",
    "fil_usd": MARKET.fil_usd,
    "idle_minutes": 15,
    "switch_market": True,
    **REAL_LIMITS,
}
CURIO_FILE = "curio.sqlite3"
CREDIT = 1000  # Topped up when half is left, so that the demo never runs dry.
HISTORY_STEP = timedelta(minutes=10)
HOLD_BEGINS = timedelta(hours=1)  # before the history ends, so that the hold has a cost to show
SYNC_SECONDS = 40  # Simulated. Heartbeats must reach Curio's tables whether or not anyone calls Vast.ai.


def make_history(length: timedelta, on_progress: Callable[[float], object]) -> Nodes:
    """The nodes of a simulator that the rules have managed for `length`, up to about now."""
    end = datetime.now(UTC).replace(microsecond=0)
    past = ManualClock(end - length)
    simulator = Simulator(
        SqliteCluster(settings.HOME / CURIO_FILE),
        past,
        settings=WORLD,
        cluster=ClusterSettings(market=True, selling=MARKET),
        demand="daily",
        vast=VastSettings(credit=CREDIT),
    )
    outside, nodes = outside_of(simulator, public_price=True), LoggingNodes(simulator, Supervisors(simulator))
    held = False
    with override_settings(CLOCK=past, MODEL=""), closing(outside.vast):
        change_policy(POLICY, "demo")
        while (left := end - past.now()) > timedelta():
            past.advance(min(left, HISTORY_STEP))
            simulator.sync()
            _top_up(simulator)
            with transaction.atomic():  # Nothing else runs yet, and one commit is quicker than dozens.
                _report(nodes)
                held = held or (left <= HOLD_BEGINS and demo_story.hold_one(outside))
                cycle.run(outside, monitor_first=True)
            on_progress(min(1, 1 - (end - past.now()) / length))
        demo_story.steer(past.now())
    return nodes


def _report(nodes: Nodes) -> None:
    nodes.supervisors.report()  # A visitor may change the layout.
    nodes.tend()


def _top_up(simulator: Simulator) -> None:
    if simulator.account.credit < CREDIT / 2:
        simulator.top_up(CREDIT)


@contextmanager
def running(nodes: Nodes, speed: float) -> Iterator[None]:
    """Set its clock going and serve it on loopback, to the child processes that start inside this block."""
    simulator = nodes.sim
    start, real_start = simulator.clock.now(), time.time()
    simulator.clock = ScaledClock(start, real_start, speed)
    stop = threading.Event()

    def keep_up() -> None:
        while not stop.wait(SYNC_SECONDS / speed):
            _report(nodes)
            _top_up(simulator)

    thread = threading.Thread(target=keep_up, daemon=True)
    with closing(simulator.db), simulator.serve() as url:
        shared = {"start": start.isoformat(), "real_start": real_start, "speed": speed}
        os.environ["PROOFHERD_DEMO"] = json.dumps({**shared, "url": url, "key": simulator.api_key})
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@cache
def connect() -> Outside:
    """What a child process gets in place of the real services."""
    shared = clock.configured()
    client = vast.Client(settings.VAST_API_KEY, settings.VAST_URL, clock=shared, budget=vast.Budget(StoredUsage()))
    reader, url = curio.Reader(SqliteDatabase(settings.HOME / CURIO_FILE)), settings.VAST_URL
    return Outside(client, reader, shared, Web(url), PublicPrice(url + USUAL_BASE))
