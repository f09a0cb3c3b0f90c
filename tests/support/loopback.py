"""Fails any test whose Python code reaches beyond loopback. Subprocesses and libpq are outside its sight."""

import ipaddress
import itertools
import os
import socket
import sys
from contextlib import suppress

import pytest

attempts = []
# Below the range that kernels pick from, and apart from those of the other test processes.
_ports = itertools.cycle(range(10_000 + os.getpid() % 64, 32_768, 64))


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refuse_outside(event, arguments):
    if event in ("socket.connect", "socket.sendto") and arguments[0].family in (socket.AF_INET, socket.AF_INET6):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and arguments[0]:
        host = arguments[0]
    else:
        return
    if not is_loopback(host):
        attempts.append(host)  # Kept, because the code under test may swallow the error.
        raise OSError(f"Tests may only use loopback, not {host}")


sys.addaudithook(refuse_outside)


@pytest.fixture(autouse=True)
def _loopback_only():
    yield
    hosts, attempts[:] = list(attempts), []
    if hosts:
        pytest.fail(f"The test tried to reach beyond loopback: {hosts}")


def free_port():
    """For a server that binds it later. A port that the kernel picks could be picked again meanwhile."""
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
