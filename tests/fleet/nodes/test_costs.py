"""What a rental that misbehaves can make us spend."""

import os
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress

import httpx

from fleet.api import worker
from fleet.models.access import digest
from fleet.nodes import programs, reports
from fleet.nodes.relay import REPLY_BYTES_A_SECOND, Relay
from fleet.nodes.sockets import LINK_SOCKET, address
from fleet.nodes.timing import Timing
from fleet.rules.cluster import CUZK_SOCKET
from tests.support.command import wait_for
from tests.support.sshd import descendants


def test_its_requests_get_one_thread_a_share_of_a_core_and_a_bounded_size(monkeypatch):
    monkeypatch.setattr(reports, "CPU_BURST_SECONDS", 0)
    threads, hosts = set(), set()

    def costly_site(environ, start_response):
        threads.add(threading.current_thread())
        hosts.add(environ["HTTP_HOST"])
        began = time.thread_time()
        while time.thread_time() - began < 0.005:
            pass
        start_response("200 OK", [])
        return []

    with closing(reports.Reports(costly_site, digest("t"))) as server:
        headers, began = {"Authorization": "Bearer t", "Host": "elsewhere"}, time.monotonic()
        with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", headers=headers, timeout=60) as client:
            assert [client.post("/heartbeat").status_code for _ in range(4)] == [200] * 4
        assert time.monotonic() - began > 3 * 0.005 / reports.CPU_SHARE
        for length in (worker.MAX_REQUEST_BYTES + 1, -1, "9" * 5000):
            with socket.create_connection(("127.0.0.1", server.port), 60) as caller:
                caller.sendall(f"POST /heartbeat HTTP/1.0\r\nContent-Length: {length}\r\n\r\n".encode())
                assert caller.recv(12, socket.MSG_WAITALL) == b"HTTP/1.0 413"
    [thread] = threads
    assert hosts == {"127.0.0.1"}
    wait_for(lambda: not thread.is_alive())


def test_a_flood_from_cuzks_port_reaches_the_node_slowly(tmp_path):
    with address(tmp_path, LINK_SOCKET) as path:
        far = socket.create_server(path, family=socket.AF_UNIX)
    with far, closing(Relay(tmp_path, 60, lambda _: None)), socket.socket(socket.AF_UNIX) as node:
        with address(tmp_path, CUZK_SOCKET) as path:
            node.connect(path)

        def flood():
            with far.accept()[0] as connection, suppress(OSError):
                while True:
                    connection.sendall(bytes(10_000))

        began = time.monotonic()
        threading.Thread(target=flood).start()
        node.recv(600_000, socket.MSG_WAITALL)
        assert time.monotonic() - began > 300_000 / REPLY_BYTES_A_SECOND


def test_of_a_flood_of_output_a_few_lines_are_kept_and_the_file_is_emptied(tmp_path):
    program = programs.Program("ssh", tmp_path, Timing())
    program.start(
        ["sh", "-c", f"yes noise | head -c {programs.MOST_FILE_BYTES}; echo; echo last"], programs.plain_env()
    )
    wait_for(lambda: not program.running())
    assert (len(program.output().splitlines()), program.last_line, program.output()) == (3, "last", "")
    assert (tmp_path / "ssh.log").stat().st_size == 0


def test_however_many_connections_it_opens_ssh_holds_few_and_the_link_recovers(rig):
    keeper = rig.keep()
    [rented] = rig.rent_and_boot()
    rig.until(lambda: rented.node.answers)
    [rental] = keeper.rentals.values()
    pids, before = descendants(rental.link.ssh._process.pid), threading.active_count()
    with ExitStack() as callers:
        for _ in range(100):
            callers.enter_context(socket.create_connection(("127.0.0.1", rented.instance.report_port), 60))
        rig.until(rented.instance.log.filter(source="ssh", text__contains="Too many open files").exists)
        assert max(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids) <= 64
        assert threading.active_count() <= before

    def reports():
        with suppress(httpx.TransportError):
            return httpx.post(f"{rented.url}/heartbeat", json={}, headers=headers, timeout=60).is_success

    headers = {"Authorization": f"Bearer {rented.token}"}
    rig.until(reports)
    assert rented.sshd.log.count("Accepted publickey") == 1
