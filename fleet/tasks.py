from celery import shared_task

from fleet import clock, notices
from fleet import monitor as passes
from fleet.outside import connect, missing


@shared_task
def monitor() -> None:
    if not missing():  # `serve` has warned of it.
        passes.run(connect())


@shared_task
def notify() -> None:
    notices.send(clock.configured())
