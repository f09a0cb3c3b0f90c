"""When a node may run, and what we hear of one that does not."""

from dataclasses import replace

from fleet.models import NodeHost, Status, Worker, locked
from fleet.rules.cluster import Restraint
from fleet.rules.hindrances import hindrance


def store(cluster):
    with locked() as status:
        status.cluster = cluster
        status.save()


def test_a_curio_newer_than_the_clusters_own_is_never_started(rig):
    rig.keep()
    rig.cluster.tell({"version": "1.29.0+mainnet"})
    now = rig.herd.clock.now()
    [rented] = rig.rent_and_boot()
    Worker.objects.create(address="own:12300", version="1.28.1", tasks=["WdPost"], first_seen=now, last_contact=now)
    rig.pass_benchmark(rented)
    rig.until(lambda: "Curio 1.29.0, newer than the cluster's own nodes (1.28.1)" in rented.node.trouble)
    rig.until(NodeHost.objects.filter(curio_version="1.29.0+mainnet", problem=rented.node.trouble).exists)
    assert not rig.cluster.runs

    rig.cluster.tell({"version": "1.28.1+mainnet"})
    rig.running()
    rig.until(lambda: not rented.node.trouble and not NodeHost.objects.get().problem)


def test_a_restraint_starts_no_node_cordons_one_that_runs_and_stops_one_that_it_cannot(rig):
    keeper = rig.keep()
    [rented] = rig.rent_and_boot()
    rented.change(restraint=Restraint.STORAGE)
    rig.pass_benchmark(rented)
    rig.until(lambda: rented.node.answers)
    rig.two_beats(keeper)
    assert (rig.cluster.runs, rented.node.running) == ([], False)

    cluster = Status.get().cluster
    store(replace(cluster, dead_urls=("http://storage",)))
    rented.change(restraint="")
    rig.until(lambda: rented.node.trouble == Restraint.STORAGE.text)
    store(cluster)
    rig.running()

    rented.change(restraint=Restraint.STORAGE)
    rig.until(lambda: rented.instance.cordoned_at)
    assert rig.cluster.cordoned == [rented.instance.curio_address]
    rented.change(restraint="")
    rig.until(lambda: not rented.instance.cordoned_at and not rented.node.cordoned)
    assert (rig.cluster.cordoned, len(rig.cluster.runs)) == ([], 1)

    rig.cluster.tell({"cli-fails": "no token"})
    rented.change(restraint=Restraint.STORAGE)
    rig.until(lambda: not rig.cluster.alive)
    rig.two_beats(keeper)
    assert len(rig.cluster.runs) == 1


def test_a_node_that_keeps_exiting_says_why_without_its_secret(rig, settings):
    settings.SECRETS = ["planted-login"]
    rig.cluster.tell({"run-fails": "ERROR: the database refuses planted-login"})
    rig.keep(steady=1)
    [rented] = rig.benchmarked()
    rig.until(lambda: len(rig.cluster.runs) >= 3)
    rig.until(lambda: rented.node.trouble == "its node exited with code 1: ERROR: the database refuses [hidden]")
    rig.cluster.tell({"run-fails": ""})
    rig.until(lambda: rig.cluster.alive and rented.node.running and not rented.node.trouble)


def test_a_rental_that_never_fetches_what_the_layer_needs_is_held_only_for_a_while(rig):
    keeper = rig.keep()
    [rented] = rig.rent_and_boot()
    rented.change(report=replace(rented.instance.report, params=["porep"]))
    rig.pass_benchmark(rented)
    rig.until(lambda: rented.node.answers and "parameters of snap" in rented.node.trouble)
    for minutes, ours in ((80, True), (11, False)):
        rig.pass_minutes(minutes)
        rig.two_beats(keeper)
        state = rig.herd.state
        assert (bool(hindrance(state.instances[0], state)), rig.cluster.runs) == (ours, [])

    rented.change(report=replace(rented.instance.report, params=["porep", "snap"]))
    rig.running()
    rig.until(lambda: rented.node.answers and not rented.node.trouble)
