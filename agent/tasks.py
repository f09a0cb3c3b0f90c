from celery import shared_task

from agent.cycle import run
from fleet.outside import connect, missing


@shared_task
def cycle() -> None:
    if not missing():  # `serve` has warned of it.
        run(connect())
