"""The tasks that beat sends. Each tick carries its period, so that a second beat's ticks can be skipped."""

from celery import shared_task
from django.db import DatabaseError

from fleet import clock
from fleet import monitor as passes
from fleet.clients import connect, missing
from fleet.leases import is_due
from fleet.operator import notices


@shared_task
def monitor(every: float = 0) -> None:
    try:
        due = is_due("monitor", every)
    except DatabaseError:
        due = True  # The pass knows what to do without a database.
    if due and not missing():  # `serve` has warned of what is missing.
        passes.run(connect())


@shared_task
def notify(every: float = 0) -> None:
    if is_due("notify", every):
        notices.send(clock.configured())
