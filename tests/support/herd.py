"""The real manager, on the test database, with a simulated Vast.ai and Curio around it."""

from dataclasses import replace
from importlib import import_module

import pytest

from fleet import monitor, snapshot
from fleet.models import Alert, Instance, change_policy
from sim.clock import ManualClock
from sim.curio_db import SqliteCluster
from sim.nodes import Nodes
from sim.rig import outside_of
from sim.simulator import Machine, Simulator, WorldSettings
from sim.supervisors import Supervisors

_current = []


def connect():
    """What `fleet.clients.connect()` gives to views and commands during a test."""
    return _current[-1].outside


class Herd:
    stages_may_fail = False

    def __init__(self, sim, reports, web, nodes=True, public_price=False):
        self.sim, self.clock, self.outside = sim, sim.clock, outside_of(sim, public_price=public_price)
        self.supervisors = Supervisors(sim) if reports else None
        self.nodes = Nodes(sim, self.supervisors if reports else Supervisors(sim)) if nodes else None
        if not web:
            self.outside = replace(self.outside, web=None)

    def sync(self):
        self.sim.sync()
        if self.supervisors is not None:
            self.supervisors.report()
        if self.nodes:
            self.nodes.tend()

    def policy(self, **changes):
        return change_policy(changes, "test")

    def cycle(self):
        """One monitor pass and one cycle, as `proofherd cycle` runs them. Returns the cycle's report."""
        self.sync()
        return self._checked(import_module("agent.cycle").run(self.outside, monitor_first=True))

    def monitor(self):
        self.sync()
        return self._checked(monitor.run(self.outside))

    def _checked(self, result):
        """A stage keeps its failure to itself, and a test must not."""
        if not self.stages_may_fail:
            assert [alert.text for alert in Alert.objects.filter(key__startswith="stage:")] == []
        return result

    def run(self, minutes=0, hours=0, every=5):
        """Let time pass with a cycle every few minutes. Returns all the actions."""
        actions = []
        for _ in range(round((minutes + 60 * hours) / every)):
            self.sim.advance(minutes=every)
            actions += self.cycle().actions
        return actions

    def cycles(self, *gaps):
        """One cycle after each of these gaps, in minutes. Returns all the actions."""
        return [action for gap in gaps for action in self.run(minutes=gap, every=gap)]

    def boot(self):
        """From nothing to a working fleet, for machines with the default one-hour boot."""
        self.sim.advance(hours=1)
        self.cycle()
        self.run(minutes=65, every=65)
        self.run(minutes=15, every=7.5)
        return self

    @property
    def state(self):
        return snapshot.load(self.clock.now())

    @property
    def alerts(self):
        return {alert.key: alert for alert in Alert.objects.open()}

    @property
    def phases(self):
        """Of each machine's latest instance."""
        return dict(Instance.objects.ours().order_by("id").values_list("machine", "phase"))

    def watch(self, minutes):
        """Let time pass with a monitor pass each minute, and no cycle."""
        for _ in range(minutes):
            self.sim.advance(minutes=1)
            self.monitor()

    def instance(self, vast_id):
        return Instance.objects.get(vast_id=vast_id)


@pytest.fixture
def make_herd(db, tmp_path, settings):
    """make_herd(demand=450, machines=24 sound RTX 4090s, policy={...}, **Simulator's arguments), in mode auto.

    `reports=True` adds simulated supervisors, and `web=False` takes Curio's web RPC away.
    With `cluster=ClusterSettings(market=True)` it sells, and `public_price=True` lets it read the market's price.
    The dedicated layout has a simulated `nodes`, alive from the first `sync`, unless `nodes=False`.
    """

    def make(demand=450, machines=None, policy=(), cluster_db=None, reports=False, web=True, nodes=True, **options):
        if reports:
            settings.PUBLIC_URL = "http://127.0.0.1:1"
        options.setdefault("settings", WorldSettings(noise=False))
        machines = [Machine(id) for id in range(1, 25)] if machines is None else machines
        cluster_db = cluster_db or SqliteCluster(tmp_path / f"curio-{len(_current)}.db")
        clock = options.pop("clock", None) or ManualClock()
        settings.CLOCK, settings.CONNECT, settings.HOME = clock, f"{__name__}.connect", tmp_path
        public_price = options.pop("public_price", False)
        sim = Simulator(cluster_db, clock, demand=demand, machines=machines or None, **options)
        herd = Herd(sim, reports, web, nodes, public_price)
        herd.policy(**{"mode": "auto", "image": "example/worker:1", **dict(policy)})
        _current.append(herd)
        return herd

    yield make
    while _current:
        herd = _current.pop()
        herd.outside.vast.close()
        herd.outside.curio.database.close()
        herd.sim.db.close()


@pytest.fixture
def herd(make_herd):
    return make_herd()
