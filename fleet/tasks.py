from celery import shared_task

from fleet import clock, notices
from fleet import monitor as passes
from fleet.outside import connect


@shared_task
def monitor() -> None:
    passes.run(connect())


@shared_task
def notify() -> None:
    notices.send(clock.configured())
