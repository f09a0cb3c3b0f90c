"""One child process of `serve`: the web server, a Celery worker, beat, or the nodes' keeper."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from wsgiref.types import WSGIApplication

GRACE_SECONDS = 20
WEB_THREADS = 8
MAX_REQUEST_BYTES = 10_000_000


def web(parts: list[str], ready_fd: str, listener_fd: str, worker_listener_fd: str | None = None) -> None:
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application

    # A diagnosis is handed to the cycle's worker only if that runs here. We know nothing of workers elsewhere.
    settings.CYCLE_WORKER_RUNS = "worker" in parts
    site = get_wsgi_application()
    server = _server(site, listener_fd, MAX_REQUEST_BYTES)
    for_workers = None
    if worker_listener_fd:
        from fleet.api import worker as routes
        from proofherd.web import worker_port

        # The worker port has its own threads and connections, so that rentals cannot crowd out the operator.
        for_workers = _server(worker_port.narrowed(site), worker_listener_fd, routes.MAX_REQUEST_BYTES)
        threading.Thread(target=_vital, args=(for_workers.run, "The worker port"), daemon=True).start()
    gc.freeze()  # Without this, the collector now and then walks all of Django in the middle of a request.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # On SystemExit, waitress lets running requests finish.
    os.write(int(ready_fd), b"!")
    with _keeping_nodes(site) if "nodes" in parts else nullcontext():
        server.run()
    if for_workers:
        for_workers.task_dispatcher.shutdown()


@contextmanager
def _keeping_nodes(site: WSGIApplication) -> Iterator[None]:
    from fleet.nodes.keeper import Keeper

    stop = threading.Event()
    thread = threading.Thread(target=Keeper(site, yields=True).run, args=(stop,))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _server(application: WSGIApplication, listener_fd: str, most_bytes: int) -> Any:
    from django.conf import settings
    from waitress.server import create_server

    listener = socket.socket(fileno=int(listener_fd))
    host = listener.getsockname()[0]
    settings.ALLOWED_HOSTS.append(f"[{host}]" if ":" in host else host)
    return create_server(
        application,
        sockets=[listener],
        threads=WEB_THREADS,
        max_request_body_size=most_bytes,
        # The site judges proxy headers itself, and the caller's address stays the socket's.
        clear_untrusted_proxy_headers=False,
    )


def worker(queue: str, with_beat: bool) -> None:
    from celery.signals import task_success, worker_ready

    from proofherd.celery import app
    from proofherd.serve import pulse

    # Celery's warning advises a flag that we lack.
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    task_success.connect(lambda **_: pulse.leave(queue), weak=False)
    if with_beat:
        thread = threading.Thread(target=_vital, args=(beat, "Beat"), daemon=True)
        worker_ready.connect(lambda **_: thread.start(), weak=False)
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # The parent ran Django's checks, and they would load the whole site.
    app.start(["--quiet", "worker", "--pool=solo", f"--queues={queue}", f"--hostname={queue}@%h", *alone])


def beat() -> None:
    from celery.beat import Service
    from celery.signals import after_task_publish

    from proofherd.celery import app
    from proofherd.serve import pulse

    after_task_publish.connect(lambda **_: pulse.leave("beat"), weak=False)
    Service(app, scheduler_cls=app.conf.beat_scheduler).start()


def _vital(run: Callable[[], object], name: str) -> None:
    """Runs a thread that must never end. If it does, this process exits, and `serve` stops and says so."""
    try:
        run()
    except BaseException:
        logging.getLogger(__name__).exception("%s has failed.", name)
    os._exit(1)


def _follow_parent() -> None:
    """End this process when stdin closes. Only the parent holds its other end, so it closes however the parent dies."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_follow_parent, daemon=True).start()
    match sys.argv[1:]:
        case ["web", parts, *sockets]:
            web(parts.split(","), *sockets)
        case ["nodes"]:
            from django.core.management import execute_from_command_line

            execute_from_command_line(["proofherd", "nodes"])
        case ["worker", queue, *also]:
            worker(queue, with_beat="beat" in also)
        case ["beat"]:
            import django

            django.setup()  # This sets up our logging, which hides secrets.
            beat()
