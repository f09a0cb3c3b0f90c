"""Cordons workers that leave or must take no task, lets the drained go, and uncordons those that return."""

import logging
from contextlib import suppress
from datetime import datetime

from curio import CurioError
from fleet import snapshot
from fleet.clients import Outside
from fleet.models import Action, Instance, Outcome, Status, Worker, locked
from fleet.rules import drain
from fleet.rules.lifecycle import Cause, Phase, Signal
from fleet.rules.plan.recall import recalls
from fleet.rules.steps import REMOVES

logger = logging.getLogger(__name__)

UNDER_WAY = (Outcome.DRAINING, Outcome.UNCONFIRMED)


def advance(outside: Outside) -> None:
    """The stop or destroy that follows a drain is left to `execution.pursue`."""
    ours = Instance.objects.ours()
    call_off(outside.clock.now())
    for instance in ours.filter(phase__in=(Phase.BOOTING, Phase.WORKING)).exclude(restraint=""):
        cordon(outside, instance)
    for instance in ours.filter(phase=Phase.WORKING, restraint="").exclude(cordoned_at=None):
        _uncordon(outside, instance)
    if draining := list(ours.filter(phase=Phase.DRAINING)):
        for instance in draining:
            cordon(outside, instance)
        _finish(outside, _open_asks(outside))


def call_off(now: datetime) -> None:
    """End each drain whose reason has gone. The next pass uncordons its worker."""
    if Instance.objects.ours().filter(phase__in=(Phase.DRAINING, Phase.STOPPING)).exists():
        with locked():
            for view, because in recalls(snapshot.load(now)):
                recall(Instance.objects.get(pk=view.key), because, now)


def recall(instance: Instance, because: str, now: datetime) -> None:
    """Call inside `locked()`."""
    if instance.advance(Signal.DRAIN_CALLED_OFF, now):
        instance.end_reason = ""
        instance.save()
        Action.withdraw(instance.actions.filter(kind__in=REMOVES, outcome__in=UNDER_WAY), because, now)


def cordon(outside: Outside, instance: Instance) -> None:
    """Until this has worked, the instance's supervisor is asked to stop Curio instead. `nodes` cordons its own."""
    worker = _worker(instance)
    if not outside.web or not worker or worker.curio_id is None or (worker.cordoned and instance.cordoned_at):
        return
    try:
        outside.web.cordon(worker.curio_id)
    except CurioError as error:
        logger.warning("%s", error)
    else:
        with locked():
            Instance.objects.filter(pk=instance.pk).update(cordoned_at=outside.clock.now())


def _uncordon(outside: Outside, instance: Instance) -> None:
    worker = _worker(instance)
    # While Curio cannot be read, what we stored of the worker may be older than its cordon.
    if not worker or worker.curio_id is None or not (worker.cordoned or Status.get().blind_since):
        with locked():
            Instance.objects.filter(pk=instance.pk, phase=Phase.WORKING).update(cordoned_at=None)
    elif outside.web:
        try:
            outside.web.uncordon(worker.curio_id)
            Worker.objects.filter(pk=worker.pk).update(cordoned=False)  # So that a new drain cordons it again.
        except CurioError as error:
            logger.warning("%s", error)


def _finish(outside: Outside, open_asks: int) -> None:
    with locked():
        now = outside.clock.now()
        state = snapshot.load(now)
        for view in state.instances:
            if not (kind := view.life.leaving):
                continue
            instance = Instance.objects.get(pk=view.key)
            waits_for = drain.waits_for(
                view, state, can_cordon=bool(view.cordoned_at or view.node), open_asks=open_asks
            )
            hold = state.policy.standstill
            if hold and view.life.cause not in (Cause.ORDERED, Cause.HALT):
                waits_for = f"{hold} to end"
            if waits_for:
                instance.settle(kind, Outcome.DRAINING, f"Waiting for {waits_for}.", now)
            else:
                instance.advance(Signal.DRAINED, now)
                instance.save()
                instance.settle(kind, Outcome.UNCONFIRMED, "Drained.", now)


def _open_asks(outside: Outside) -> int:
    if outside.web and not Instance.objects.ours().filter(phase=Phase.WORKING).exists():
        with suppress(CurioError):  # A cluster without the proof market has no such call.
            return outside.web.open_asks()
    return 0


def _worker(instance: Instance) -> Worker | None:
    return Worker.objects.filter(address=instance.curio_address or "").first()
