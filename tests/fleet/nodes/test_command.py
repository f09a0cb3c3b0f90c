"""`proofherd nodes` as a process of its own."""

import signal

from fleet.models import Node, NodeHost
from tests.support.sshd import descendants
from tests.worker.conftest import is_alive


def test_killed_or_stopped_it_leaves_no_orphan_and_the_next_waits_its_turn_and_starts_no_second_node(rig, settings):
    cluster, log = rig.cluster, rig.root / "home/log"
    first = rig.command("home")
    rig.until(NodeHost.objects.exists)
    second = rig.command("home")
    [rented] = rig.benchmarked()
    rig.running()
    rig.until(lambda: "This one waits" in log.read_text())
    rig.box.switch("proving")
    cluster.add_tasks(2)
    rig.until(lambda: rig.cuzk.requests == 2)
    assert (len(cluster.runs), rented.sshd.log.count("Accepted publickey")) == (1, 1)

    cluster.tell({"sends-a-message": "yes"})  # So the old node is slow to end.
    left = descendants(first.pid)
    first.kill()
    rig.until(lambda: rented.node.trouble == "its node waits for its last run to end")
    assert (len(cluster.runs), cluster.failed) == (1, [1, 2])
    cluster.tell({"sends-a-message": ""})
    rig.until(lambda: not any(map(is_alive, left)) and rig.cuzk.requests == 4)

    left = descendants(second.pid)
    second.send_signal(signal.SIGTERM)
    assert second.wait() == 0
    rig.until(lambda: not any(map(is_alive, left)))
    assert (cluster.alive, cluster.failed, len(cluster.runs)) == ([], [1, 2], 2)
    assert (NodeHost.objects.get().seen_at, rented.node.running) == (None, False)

    rig.box.switch("proving", on=False)
    settings.HOME = rig.home("home")
    rig.keep()
    rig.until(lambda: len(cluster.proved) == 2)
    assert (len(cluster.alive), len(cluster.runs), len(set(rented.keys))) == (1, 3, 1)
    assert "Traceback" not in log.read_text()


def test_two_hosts_each_keep_only_their_own_rentals(rig):
    keeper, process = rig.keep(), rig.command("other")
    rig.until(lambda: NodeHost.objects.count() == 2)
    rig.benchmarked(2)
    rig.running(2)
    [here] = Node.objects.filter(pk__in=keeper.rentals)
    there = Node.objects.exclude(host=here.host).get()
    folders = {run["name"]: run["cwd"] for run in rig.cluster.runs}
    homes = {here.instance.label: rig.root, there.instance.label: rig.root / "other"}
    assert folders == {label: str(home / "nodes" / label) for label, home in homes.items()}

    process.terminate()
    process.wait()
    rig.two_beats(keeper)
    assert [run["name"] for run in rig.cluster.alive] == [here.instance.label]
    assert list(Node.objects.filter(running=True)) == [here]
    assert len(rig.cluster.runs) == 2
