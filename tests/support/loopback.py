"""Fails any test whose Python code reaches beyond loopback. Subprocesses and libpq are outside its sight."""

import ipaddress
import socket
import sys
from contextlib import suppress

import pytest

attempts = []
_claims = []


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
    """For a server that binds it later, so it lies below the ports that the kernel hands out meanwhile.

    Holding the UDP port of the same number keeps other test processes from choosing it too.
    """
    for port in range(10_000, 32_768):
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as claim:
            claim.bind(("127.0.0.1", port))  # First, since even a probe could take the port from under its owner.
            socket.create_server(("127.0.0.1", port)).close()
            _claims.append(claim.dup())
            return port
