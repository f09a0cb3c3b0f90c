"""The rules of the dedicated layout, on the simulator's `nodes`."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from fleet.gate import Asker, Request, act, halts
from fleet.models import Action, Attempt, Instance, Machine, Node, Spend
from fleet.rules import diagnosis
from fleet.rules.gate import Actor
from fleet.rules.health import assess
from fleet.rules.hindrances import place
from fleet.rules.lifecycle import Kind
from fleet.rules.ranking import rank
from fleet.rules.state import HostState
from sim.nodes import Host
from sim.simulator import Call
from sim.simulator import Machine as Box
from vast import Query

OPERATOR = Asker(Actor.OPERATOR, override=True)
OUR_FAULTS = {"alive": False, "links_cut": True, "curio_exits": True}


@pytest.fixture
def fleet(make_herd):
    def make(rentals, machines=None, **policy):
        policy = {"layout": "dedicated", "target_rate": 50 * rentals, **policy}
        boxes = machines or [Box(id) for id in range(1, rentals + 4)]
        return make_herd(demand=50 * rentals, machines=boxes, policy=policy, web=False, reports=True)

    return make


def offers(herd):
    return list(herd.outside.vast.search(Query.parse("num_gpus=1"), disk_gb=250))


def kinds(since=0):
    return Counter(Action.objects.filter(pk__gt=since).exclude(outcome="refused").values_list("kind", flat=True))


def blamed():
    return [*Machine.objects.exclude(failures=0).values_list("last_failure"), *Attempt.objects.filter(fault=True)]


def test_the_create_holds_nothing_of_the_clusters_and_the_download_is_smaller(fleet, settings):
    settings.WORKER_ENV = {"CURIO_DB_PASSWORD": "worker-password", "CURIO_LAYERS": "snark-provider"}
    settings.NODE_ENV = {"FULLNODE_API_INFO": "node-token"}
    herd = fleet(1)
    herd.sim.advance(hours=1)
    herd.cycle()
    [contract], instance = herd.sim.rented.values(), Instance.objects.get()
    assert set(contract.env) == {"PROOFHERD_LAYOUT", "PROOFHERD_URL", "PROOFHERD_TOKEN", "PROOF_PARAMS", "MIN_RATE"}
    sent = repr(herd.sim.calls_to(Call.CREATE)) + json.dumps([contract.env, contract.onstart])
    assert not [text for text in ("worker-password", "node-token", instance.curio_address) if text in sent]
    assert (contract.env["PROOF_PARAMS"], instance.curio_address[-6:] != ":12300") == ("porep,snap", True)
    assert Spend.objects.get().bandwidth == pytest.approx(98.7 * instance.download_per_gb)


def test_snaps_parameters_are_fetched_only_if_the_layer_needs_them(fleet):
    herd = fleet(1)
    herd.sim.set_layer(
        "proofherd-dedicated", '[Subsystems]\nEnablePoRepProof = true\n[Cuzk]\nAddress = "unix:cuzk.sock"'
    )
    herd.run(hours=1, every=60)
    [contract] = herd.sim.rented.values()
    assert (contract.env["PROOF_PARAMS"], herd.state.instances[0].download_gb) == ("porep", 63.3)


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("dead", "no `proofherd nodes` is alive"),
        ("newer", "newer than"),
        ("no layer", "not in Curio"),
        ("no cuzk", "rental's cuzk"),
    ],
)
def test_nothing_is_rented_that_no_node_could_serve(fleet, settings, trouble, words):
    herd = fleet(2)
    herd.sim.add_foreign_worker(0)
    herd.nodes.host.alive, herd.nodes.host.version = trouble != "dead", "1.30.0" * (trouble == "newer")
    settings.NODE_ENV = {"CURIO_LAYERS": {"no layer": "other", "no cuzk": "snark-provider"}.get(trouble, "")}
    herd.monitor()
    herd.run(hours=1, every=60)
    action = act(herd.outside, Request(Kind.LAUNCH, "By hand.", offer=offers(herd)[0]), OPERATOR)
    assert (action.outcome, herd.sim.rented, words in action.verdict) == ("refused", {}, True)
    assert [alert for alert in herd.alerts.values() if words in alert.text and alert.severity == "critical"]


def test_a_host_with_a_newer_curio_gets_no_rental_even_before_it_has_noticed(fleet):
    herd = fleet(1)
    herd.sim.add_foreign_worker(0)
    herd.run(hours=0.1, every=6)
    state = replace(herd.state, hosts={"ours": HostState("ours", capacity=5, curio_version="1.30.0+mainnet")})
    assert "Curio 1.30.0, newer than" in place(state)[1]
    assert place(replace(state, policy=state.policy.model_copy(update={"allow_newer_curio": True}))) == ("ours", "")


def test_hosts_share_the_rentals_and_one_that_dies_holds_only_its_own(fleet):
    herd = fleet(6)
    herd.nodes.host.capacity, herd.nodes.hosts["second"] = 3, Host(capacity=2)
    herd.boot()
    assert Counter(Node.objects.values_list("host", flat=True)) == {"cluster-host": 3, "second": 2}
    herd.nodes.host.alive = False
    herd.cycles(5, 30)
    assert (len(herd.sim.live), kinds(), blamed()) == (2, {"launch": 5}, [])
    assert "3 rentals cannot work" in herd.alerts["nodes"].text
    assert "outage" not in herd.alerts


@pytest.mark.parametrize(("switch", "rentals"), [("alive", 5), ("links_cut", 1), ("curio_exits", 2)])
def test_a_fault_at_our_end_blames_no_rental_stops_them_all_and_passes(fleet, switch, rentals):
    herd = fleet(rentals, hold_hours=1).boot()
    first = set(herd.sim.rented)
    setattr(herd.nodes.host, switch, OUR_FAULTS[switch])
    herd.cycles(5, 10)
    assert "at our end" in herd.alerts["nodes"].text
    herd.nodes.host.started_at = None  # The operator tries a restart.
    herd.cycles(30)
    assert {herd.instance(id).phase for id in first} == {"working"}
    herd.cycles(25, 2)
    assert (set(herd.phases.values()), kinds()["launch"]) == ({"stopped"}, rentals)
    setattr(herd.nodes.host, switch, not OUR_FAULTS[switch])
    for _ in range(8):
        if len(herd.sim.live) < rentals:
            herd.cycles(10 if "booting" in herd.phases.values() else 31)
    assert len(herd.sim.live) >= rentals
    assert (first <= set(herd.sim.rented), kinds()["restart"], blamed()) == (True, 0, [])
    assert len(herd.sim.rented) == rentals
    assert not {"nodes", "outage", "launch_loop"} & set(herd.alerts)


def test_while_our_fault_lasts_for_days_one_rental_is_tried_now_and_then_though_nodes_keeps_restarting(fleet):
    herd = fleet(3).boot()
    herd.nodes.host.links_cut = True
    herd.cycles(5, 180, 2, 48 * 60, 15, 16, 2)
    before = herd.sim.bill
    herd.nodes.host.started_at = None
    herd.cycles(300)
    assert (herd.sim.bill - before, kinds()["start"]) == (pytest.approx(5 * 3 * 0.06, abs=0.01), 1)
    herd.nodes.host.started_at = None
    herd.cycles(60)
    assert (kinds(), blamed(), "nodes" in herd.alerts) == ({"launch": 3, "stop": 4, "start": 2}, [], True)


def test_rentals_whose_nodes_have_never_run_get_only_short_trials(fleet):
    herd = fleet(2)
    herd.nodes.host.curio_exits = True
    herd.boot().cycles(180, 2, 70, 5, 5, 21, 2)
    assert (kinds(), set(herd.phases.values())) == ({"launch": 2, "stop": 3, "start": 1}, {"stopped"})


def test_one_cut_link_among_good_ones_is_that_rentals_fault_but_its_lost_proofs_are_not(fleet):
    herd = fleet(3).boot()
    herd.nodes.cut.add(cut := herd.sim.live[0])
    herd.cycles(5, 10)
    assert set(Attempt.objects.filter(ok=False).values_list("blame", "fault")) == {("cluster", False)}
    herd.cycles(21)
    assert [action.kind for action in herd.instance(cut).actions.order_by("id")] == ["launch", "restart", "destroy"]
    assert "not been reached over SSH" in herd.instance(cut).machine.last_failure
    assert "nodes" not in herd.alerts


def test_a_lone_rental_that_is_broken_is_told_from_our_end_by_a_second(fleet):
    herd = fleet(1).boot()
    herd.sim.crash(broken := herd.sim.live[0])
    herd.cycles(5, 31, 5, 5, 11, 21, 25)
    assert (herd.instance(broken).phase, len(herd.sim.live), kinds()["launch"]) == ("gone", 1, 2)


def test_a_cuzk_that_dies_behind_a_good_link_is_the_machines_and_is_restarted(fleet):
    herd = fleet(3).boot()
    herd.supervisors.hang_curio(hung := herd.sim.live[0])
    herd.cycles(1, 6, 5)
    assert (herd.instance(hung).errors > 0, kinds()["restart"], hung in herd.sim.live) == (True, 1, True)
    assert not herd.sim.calls_to(Call.REBOOT)


def test_a_diagnosis_blames_our_end(fleet):
    herd = fleet(1).boot()
    herd.nodes.host.curio_exits = True
    herd.cycles(5)
    state = herd.state
    finding = diagnosis.judge(state.instances[0], state, assess(state))
    assert (finding.verdict, "exited with code 1" in finding.reason) == ("cluster_at_fault", True)


def test_a_drain_needs_no_web_rpc_and_a_halted_fleet_comes_back_uncordoned(fleet):
    herd = fleet(2, target_rate=80).boot()
    halts.halt(herd.outside, "operator")
    herd.watch(1)
    assert set(herd.phases.values()) == {"draining"}
    assert [node.cordoned for node in herd.sim.cluster.nodes.values()] == [True, True]
    herd.cycles(5, 5, 2)
    assert (set(herd.phases.values()), herd.sim.dph) == ({"stopped"}, pytest.approx(0.12))
    halts.resume(herd.outside, "operator")
    herd.cycles(1, 10, 10)
    assert [node.cordoned for node in herd.sim.cluster.nodes.values()] == [False, False]
    assert (len(herd.sim.live), kinds(), blamed()) == (2, {"launch": 2, "stop": 2, "start": 2}, [])
    assert (list(Attempt.objects.filter(ok=False)), herd.alerts.get("nodes")) == ([], None)


def test_an_idle_fleet_is_parked_and_started_again(fleet):
    herd = fleet(2).boot()
    herd.sim.set_demand(0)
    herd.cycles(120, 5, 5, 2)
    assert set(herd.phases.values()) == {"stopped"}
    herd.sim.set_demand(100)
    herd.cycles(45, 10, 10)
    assert (len(herd.sim.live), kinds(), herd.alerts.get("nodes")) == (2, {"launch": 2, "stop": 2, "start": 2}, None)


@pytest.mark.parametrize("worse", [{"direct": False}, {"download_mbps": 101}])
def test_a_direct_port_and_a_fast_link_count_only_in_this_layout(fleet, worse):
    herd = fleet(1)
    first, second = sorted(offers(herd), key=lambda offer: offer.machine_id)[:2]
    for layout, best in (("dedicated", 2), ("colocated", 1)):
        herd.policy(layout=layout)
        assert rank([replace(first, **worse), second], herd.state)[0].offer.machine_id == best


@pytest.mark.parametrize(
    ("old", "new"), [("colocated", "dedicated"), pytest.param("dedicated", "colocated", marks=pytest.mark.slow)]
)
def test_a_fleet_moves_between_the_layouts_a_few_at_a_time(fleet, old, new):
    herd = fleet(5, [Box(id, boot_hours=0.1) for id in range(1, 12)], layout=old).boot()
    herd.policy(layout=new)
    booting, live = [], []
    for _ in range(14):
        herd.cycles(16)
        booting.append(sum(instance.phase == "booting" for instance in herd.state.instances))
        live.append(len(herd.sim.live))
    assert (booting[0], max(booting), min(live), blamed()) == (1, 3, 5, [])
    assert [instance.layout for instance in herd.state.instances if instance.life.running] == [new] * 5


def test_an_image_that_lacks_a_program_is_named_and_no_machine_is_blamed(fleet):
    herd = fleet(2)
    herd.supervisors.lacking["example/worker:1"] = ["cuzk-bench"]
    herd.cycles(60, 5, 5)
    assert "lacks cuzk-bench" in herd.alerts["image_lacks"].text
    assert (blamed(), kinds()["destroy"]) == ([], 2)
    herd.policy(image="example/worker:2")
    herd.monitor()
    assert "image_lacks" not in herd.alerts
