"""One child process of `serve`: the web server, or a Celery worker."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
import warnings

GRACE_SECONDS = 20
WEB_THREADS = 8
MAX_REQUEST_BYTES = 10_000_000


def web(listener_fd: str, ready_fd: str) -> None:
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from waitress.server import create_server

    listener = socket.socket(fileno=int(listener_fd))
    host = listener.getsockname()[0]
    settings.ALLOWED_HOSTS.append(f"[{host}]" if ":" in host else host)
    settings.CYCLE_WORKER_RUNS = True
    server = create_server(
        get_wsgi_application(), sockets=[listener], threads=WEB_THREADS, max_request_body_size=MAX_REQUEST_BYTES
    )
    gc.freeze()  # Or the collector walks all of Django now and then, in the middle of a request.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # On SystemExit, waitress lets running requests finish.
    os.write(int(ready_fd), b"!")
    server.run()


def worker(queue: str) -> None:
    from celery.signals import worker_ready

    from proofherd.celery import app

    warnings.filterwarnings("ignore", "You're running the worker with superuser")  # It advises a flag that we lack.
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    if queue == "monitor":
        # A process of its own would cost beat 85 MB.
        worker_ready.connect(lambda **_: threading.Thread(target=_beat, daemon=True).start(), weak=False)
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # The parent ran them, and they would load the whole site.
    app.start(["--quiet", "worker", "--pool=solo", f"--queues={queue}", f"--hostname={queue}@%h", *alone])


def _beat() -> None:
    from celery.beat import Scheduler, Service

    from proofherd.celery import app

    try:
        Service(app, scheduler_cls=Scheduler).start()  # This one keeps no file.
    except BaseException:
        logging.getLogger(__name__).exception("Beat has failed.")
    os._exit(1)  # With no ticks nothing is managed, so `serve` must stop and say so.


def _follow_parent() -> None:
    """Only the parent holds the other end of stdin, so it closes even if the parent is killed outright."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_follow_parent, daemon=True).start()
    match sys.argv[1:]:
        case ["web", listener_fd, ready_fd]:
            web(listener_fd, ready_fd)
        case ["worker", queue]:
            worker(queue)
