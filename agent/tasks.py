from contextlib import suppress

from celery import shared_task

from agent.conversation.inbox import unread
from agent.cycle import run
from agent.tools.diagnosis import for_operator
from fleet.clients import connect, missing
from fleet.leases import is_due
from fleet.readouts.diagnosis import NotDiagnosable


@shared_task
def cycle(every: float = 0) -> None:
    """`every` is the seconds between beat's ticks. It is 0 when an operator's message wakes the agent."""
    if not missing() and (is_due("cycle", every) or unread().exists()):  # `serve` has warned of what is missing.
        run(connect())


@shared_task
def diagnose(vast_id: int, name: str) -> None:
    with suppress(NotDiagnosable):  # The request that waits for this diagnosis reports the failure.
        for_operator(connect(), vast_id, name)
