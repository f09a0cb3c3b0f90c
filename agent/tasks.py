from contextlib import suppress

from celery import shared_task

from agent.cycle import run
from agent.diagnosis import for_operator
from fleet.diagnosis import NotDiagnosable
from fleet.outside import connect, missing


@shared_task
def cycle() -> None:
    if not missing():  # `serve` has warned of it.
        run(connect())


@shared_task
def diagnose(vast_id: int, name: str) -> None:
    with suppress(NotDiagnosable):  # The request that waits for it says so.
        for_operator(connect(), vast_id, name)
