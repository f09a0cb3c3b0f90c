"""What becomes of a node when its link, or the cuzk behind it, goes wrong."""

import signal
import socket
from contextlib import closing
from dataclasses import replace

import pytest

from fleet.nodes.relay import Relay
from fleet.nodes.sockets import SETTINGS_FRAME, address
from fleet.rules.cluster import CUZK_SOCKET
from fleet.rules.state import Link
from tests.support.command import wait_for
from tests.support.loopback import free_port


def test_it_falls_back_to_the_proxy_and_refuses_another_host_key_on_either_route(rig):
    keeper = rig.keep()
    [rented] = rig.benchmarked()
    rig.running()
    rented.change(shown=replace(rented.instance.shown, ssh_routes=[("127.0.0.1", free_port()), *rented.routes]))
    rented.sshd.signal_sessions(signal.SIGKILL)
    rig.until(lambda: len(rig.cluster.runs) == 2)
    assert rented.instance.log.filter(source="ssh", text__contains="Connection refused").exists()

    rented.change(shown=replace(rented.instance.shown, ssh_routes=rented.routes))
    for kind in ("ed25519", "ecdsa"):
        rented.sshd.stop()
        rig.until(lambda: rented.node.link == Link.DOWN)
        rented.sshd.new_host_key(kind)
        rented.sshd.start()
        rig.until(lambda: rented.node.link == Link.IMPOSTOR)
    assert rented.sshd.log.count("Accepted publickey") == 2
    rig.until(lambda: not keeper.rentals[rented.instance.pk].curio.run.running())
    assert (len(rig.cluster.runs), rented.node.cuzk_failed_at) == (2, None)


def test_a_cuzk_that_dies_with_the_link_up_costs_one_attempt_each_and_is_noted(rig):
    rig.keep()
    [rented] = rig.benchmarked()
    rig.running()
    rig.box.switch("proving")
    rig.cluster.add_tasks(3)
    rig.until(lambda: rig.cuzk.requests == 3)
    rig.cuzk.kill()
    rig.until(lambda: rented.node.cuzk_failed_at and not rig.cluster.alive and not rented.node.answers)
    assert (rig.cluster.failed, rented.node.link, len(rig.cluster.runs)) == ([1, 2, 3], Link.UP, 1)
    # A dial that came before the rental had our key was refused, which is no fault of this link.
    assert not rented.instance.log.filter(source="ssh").exclude(text__contains="Permission denied").exists()

    rig.box.switch("proving", on=False)
    rig.cuzk.start()
    rig.until(lambda: len(rig.cluster.proved) == 3)
    assert rig.cluster.failed == [1, 2, 3]


def test_a_link_that_goes_silent_stops_the_node_before_its_calls_time_out(rig):
    rig.keep(greeting=0.3)
    [rented] = rig.benchmarked()
    rig.running()
    rented.sshd.signal_sessions(signal.SIGSTOP)
    rig.cluster.add_tasks(2)
    rig.until(lambda: len(rig.cluster.alive) < len(rig.cluster.runs))
    assert (rig.cluster.failed, rented.node.cuzk_failed_at) == ([], None)


def test_with_no_link_a_call_is_greeted_and_left_waiting_for_a_node_that_is_slow_to_end(tmp_path):
    losses = []
    with closing(Relay(tmp_path, 60, losses.append)) as relay, socket.socket(socket.AF_UNIX) as node:
        with address(tmp_path, CUZK_SOCKET) as path:
            node.connect(path)
        assert node.recv(100) == SETTINGS_FRAME
        assert wait_for(lambda: losses) == [0]
        relay.fail_calls()
        node.sendall(bytes(5_000_000))
        with pytest.raises(BlockingIOError):
            node.recv(1, socket.MSG_DONTWAIT)


def test_through_an_outage_of_our_database_proofs_go_on_and_a_cut_still_stops_the_node(rig, caplog):
    rig.keep()
    [rented] = rig.benchmarked()
    rig.running()
    with rig.outage():
        rig.until(lambda: "The nodes cannot be kept" in caplog.text)
        rig.cluster.add_tasks(1)
        rig.until(lambda: rig.cluster.proved)
        rig.box.switch("proving")
        rig.cluster.add_tasks(1)
        rig.until(lambda: rig.cuzk.requests == 2)
        assert len(rig.cluster.runs) == 1
        rented.sshd.signal_sessions(signal.SIGKILL)
        rig.until(lambda: not rig.cluster.alive)
    rig.box.switch("proving", on=False)
    rig.until(lambda: len(rig.cluster.proved) == 2)
    assert (rig.cluster.failed, caplog.text.count("The nodes cannot be kept")) == ([], 1)
