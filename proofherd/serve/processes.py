"""Runs web, a Celery worker per queue, beat and nodes, or some of them, as child processes, and stops them together."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError

from proofherd.celery import TICKS
from proofherd.serve.child import GRACE_SECONDS

logger = logging.getLogger(__name__)

PARTS = ("web", "worker", "beat", "nodes")
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
POLL_SECONDS = 0.2
Children = dict[str, subprocess.Popen[bytes]]


def listen(host: str = DEFAULT_HOST, port: int = DEFAULT_PORT, flags: str = "--") -> socket.socket:
    """Take the port before any slow set-up, so that a busy one is reported at once. Port 0 takes any free one."""
    host = host.strip("[]")
    if not 0 <= port <= 65535:
        raise ImproperlyConfigured(f"{flags}port must be from 0 to 65535, not {port}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host or DEFAULT_HOST, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ImproperlyConfigured(
            f"Cannot listen on {host} port {port}: {cause}. Choose another with {flags}port or {flags}host."
        ) from None


def supervise(
    listener: socket.socket | None,
    on_ready: Callable[[str], object],
    parts: Collection[str] = PARTS,
    worker_listener: socket.socket | None = None,
) -> None:
    """Run until SIGINT or SIGTERM; raise CommandError if a child dies. Call it from the main thread.

    With a listener there is a web server, and `on_ready` gets its address once it is up.
    """
    children: Children = {}
    ready, says_ready = socket.socketpair()
    ready.settimeout(POLL_SECONDS)
    requests: list[int] = []
    with ready, says_ready, on_stop(requests.append):
        try:
            if listener:
                sockets = tuple(each.fileno() for each in (says_ready, listener, worker_listener) if each)
                # The nodes' keeper runs in the web process, since a process of its own would load the whole site again.
                children["web server"] = _start("web", ",".join(parts), *map(str, sockets), sockets=sockets)
            elif "nodes" in parts:
                children["nodes' keeper"] = _start("nodes")
            if "worker" in parts:
                for queue in TICKS:
                    # Beat runs in the monitor's worker, since a process of its own would cost 85 MB.
                    with_beat = ["beat"] if queue == "monitor" and "beat" in parts else []
                    children[f"{queue} worker"] = _start("worker", queue, *with_beat)
            elif "beat" in parts:
                children["beat"] = _start("beat")
            while not requests:
                _require_alive(children)
                with suppress(TimeoutError):
                    if ready.recv(1) and listener:
                        on_ready(address(listener))
        finally:
            _stop(children, requests)


def _start(*arguments: str, sockets: tuple[int, ...] = ()) -> subprocess.Popen[bytes]:
    env = {**os.environ, "DJANGO_SETTINGS_MODULE": settings.SETTINGS_MODULE, "PYTHONPATH": os.pathsep.join(sys.path)}
    # A session of its own keeps Ctrl-C from reaching the child twice. Its stdin closes when we die, however we die.
    command = [sys.executable, "-P", "-m", "proofherd.serve.child", *arguments]
    return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, pass_fds=sockets, start_new_session=True)


def _require_alive(children: Children) -> None:
    for name, child in children.items():
        if (status := child.poll()) is not None:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            raise CommandError(f"The {name} {how}, so the rest were stopped.")


def _stop(children: Children, requests: list[int]) -> None:
    """Let a pass that is under way finish, unless it takes too long or we are asked again."""
    logger.info("Stopping. Press Ctrl-C to stop without waiting for the present pass.")
    asked = len(requests)
    for child in children.values():
        child.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline and len(requests) == asked:
        if all(child.poll() is not None for child in children.values()):
            break
        time.sleep(POLL_SECONDS)
    for child in children.values():
        child.kill()
        child.communicate()


@contextmanager
def on_stop(heed: Callable[[int], object]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, SIGHUP stays ignored.
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda number, _: heed(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
