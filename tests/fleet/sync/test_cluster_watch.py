"""Our nodes must not harm the cluster, in either layout."""

import pytest

from fleet.gate import halt_orders
from fleet.models import Action, Machine
from fleet.rules.cluster import DEFAULT_LAYERS
from fleet.sync import cluster_watch
from sim.cluster import LAYERS
from sim.simulator import ClusterSettings
from sim.simulator import Machine as Box

URL = "http://10.0.0.7:12300/remote"
# What can cordon a node.
WAYS = {
    "nodes": {"layout": "dedicated", "web": False},
    "web": {"web": True},
    "supervisor": {"web": False, "reports": True},
    "both": {"web": True, "reports": True},
    "nothing": {"web": False},
}


@pytest.fixture
def fleet(make_herd):
    def make(way, market=False, **policy):
        options = dict(WAYS[way])
        policy = {"layout": options.pop("layout", "colocated"), "target_rate": 100, **policy}
        boxes, cluster = [Box(id) for id in range(1, 5)], ClusterSettings(market=market, late_share=0)
        return make_herd(demand=100, machines=boxes, policy=policy, cluster=cluster, **options)

    return make


def sectors_on(herd, on):
    title = DEFAULT_LAYERS[herd.state.policy.layout]
    off = LAYERS[title].replace("Proof = true", "Proof = false").replace("Prove = true", "Prove = false")
    herd.sim.set_layer(title, LAYERS[title] if on else off)


def indexed(herd):
    return len(herd.sim.db.rows("SELECT 1 FROM storage_path JOIN sector_location USING (storage_id)"))


def harm():
    return [*Action.objects.filter(kind__in=("restart", "destroy")), *Machine.objects.exclude(failures=0)]


def cut_off_market_fleet(fleet, way):
    herd = fleet(way, market=True, min_instances=1, max_instances=1).boot()
    herd.sim.add_storage(URL)
    herd.sim.cut_storage()
    return herd


def test_without_the_guard_our_nodes_would_delete_the_index(fleet, monkeypatch):
    monkeypatch.setattr(cluster_watch.storage, "failing_urls", lambda database: [])
    herd = cut_off_market_fleet(fleet, "both")
    herd.run(hours=2, every=60)
    assert indexed(herd) == 1
    herd.run(hours=1, every=60)
    assert indexed(herd) == 0


@pytest.mark.parametrize(("way", "paused"), [("nodes", False), ("web", True), ("supervisor", True), ("nothing", True)])
def test_the_index_survives_storage_that_our_nodes_cannot_reach(fleet, way, paused):
    herd = cut_off_market_fleet(fleet, way)
    herd.policy(paused=paused)
    herd.cycles(60)
    assert "storage" not in herd.alerts
    herd.cycles(10, 1)
    assert URL in herd.alerts["storage"].text
    herd.cycles(30, 160, 2)
    assert indexed(herd) == 1
    assert set(herd.phases.values()) == {"working" if paused and way != "nothing" else "stopped"}
    herd.policy(paused=False)
    herd.sim.cut_storage(False)  # Nobody has seen that, and one more failed run would delete it.
    assert not [action for action in herd.cycles(30) if action.kind in ("launch", "start")]
    herd.sim.add_foreign_worker(0)
    herd.cycles(25, 10, 10)
    assert [node.cordoned for node in herd.sim.cluster.nodes.values() if node.live] == [False] * 2
    assert (indexed(herd), harm(), herd.alerts.get("storage")) == (1, [], None)


@pytest.mark.parametrize("way", ["nodes", "both"])
def test_nodes_go_back_to_work_as_soon_as_the_storage_is_seen_alive(fleet, way):
    herd = cut_off_market_fleet(fleet, way)
    herd.cycles(70, 5, 5)
    assert "storage" in herd.alerts
    herd.sim.cut_storage(False)
    herd.sim.add_foreign_worker(0)
    herd.cycles(25, 1, 1)
    assert [node.cordoned for node in herd.sim.cluster.nodes.values() if node.live] == [False] * 2
    assert not Action.objects.exclude(kind="launch")


@pytest.mark.parametrize("way", ["nodes", "web"])
def test_work_that_the_layers_do_not_enable_is_not_demand(fleet, way):
    herd = fleet(way)
    sectors_on(herd, False)
    herd.run(hours=2, every=60)
    assert (herd.sim.rented, herd.state.demand.state) == ({}, "idle")
    assert "200 PoRep" in herd.alerts["layers"].text
    herd.sim.db.execute("UPDATE harmony_config SET config = 'not TOML'")
    herd.run(minutes=5)
    assert (herd.sim.rented, herd.state.demand.state) == ({}, "idle")


def test_layers_that_were_never_readable_change_nothing(fleet):
    herd = fleet("web")
    herd.sim.db.execute("DROP TABLE harmony_config")
    herd.run(hours=1, every=60)
    assert (len(herd.sim.rented), herd.alerts.get("layers")) == (2, None)


@pytest.mark.parametrize(("way", "paused"), [("nodes", True), ("web", False), ("supervisor", True), ("nothing", True)])
def test_our_nodes_stop_taking_own_sectors_at_the_first_failures(fleet, way, paused):
    herd = fleet(way).boot()
    herd.policy(paused=paused)
    herd.sim.cut_storage()
    herd.cycles(5)
    assert "vanilla proof" in herd.alerts["no_storage"].text
    herd.cycles(2, 30)
    assert (herd.sim.cluster.stuck, harm(), len(herd.sim.rented)) == ([], [], 2)
    herd.sim.cut_storage(False)
    herd.policy(paused=False)
    assert "own sectors again" in halt_orders.resume(herd.outside, "operator")
    served = herd.sim.world.served
    herd.cycles(1, 20, 5)
    assert (herd.sim.world.served > served, harm(), herd.alerts.get("no_storage")) == (True, [], None)


@pytest.mark.parametrize("way", ["nodes", "both"])
def test_with_own_sectors_off_in_the_layers_the_nodes_are_free_for_other_work(fleet, way):
    herd = fleet(way, min_instances=2).boot()
    herd.sim.cut_storage()
    herd.cycles(5, 1)
    sectors_on(herd, False)
    herd.cycles(1, 1, 5, 1, 1)
    assert [(node.proves, node.cordoned) for node in herd.sim.cluster.nodes.values() if node.live] == [(0, 0)] * 2
    assert (herd.sim.cluster.stuck, herd.alerts.get("no_storage")) == ([], None)


def test_left_alone_such_sectors_would_use_up_their_attempts(fleet):
    herd = fleet("web").boot()
    herd.sim.cut_storage()
    herd.sim.advance(minutes=15)
    assert len(herd.sim.cluster.stuck) == 4


@pytest.mark.parametrize("way", ["nodes", "web"])
def test_stuck_sectors_are_counted_and_are_not_demand(fleet, way):
    herd = fleet(way)
    herd.sim.set_demand(0)
    herd.sim.add_stuck_sectors(45)
    herd.run(hours=1, every=30)
    assert (herd.sim.rented, herd.state.demand.waiting) == ({}, 0)
    assert all(words in herd.alerts["stuck_sectors"].text for words in ("45 sectors", "Restart All"))


@pytest.mark.parametrize("way", ["nodes", "supervisor"])
def test_an_older_curio_is_allowed_with_a_warning(fleet, way):
    herd = fleet(way).boot()
    herd.sim.add_foreign_worker(0, "10.0.0.1:12300")
    herd.sim.db.execute("UPDATE harmony_machine_details SET version = '1.29.0' WHERE machine_name = 'own-hardware'")
    herd.run(minutes=5)
    assert ("rewrite the base layer" in herd.alerts["curio_older"].text, len(herd.sim.live)) == (True, 2)
