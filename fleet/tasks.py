from celery import shared_task

from fleet import monitor as passes
from fleet.outside import connect


@shared_task
def monitor() -> None:
    passes.run(connect())
