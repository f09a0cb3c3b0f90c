from celery import shared_task

from agent.cycle import run
from fleet.outside import connect


@shared_task
def cycle() -> None:
    run(connect())
