"""Cordons workers that are leaving or must take no task, ends finished drains, and uncordons workers that return."""

import logging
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
    """Move every drain on by a step. The stop or destroy that follows a drain is left to `execution.pursue`."""
    ours = Instance.objects.ours()
    call_off(outside.clock.now())
    for instance in ours.filter(phase__in=(Phase.BOOTING, Phase.WORKING)).exclude(restraint=""):
        cordon(outside, instance)
    for instance in ours.filter(phase=Phase.WORKING, restraint="").exclude(cordoned_at=None):
        _uncordon(outside, instance)
    if ours.filter(phase=Phase.DRAINING).exists():
        _choose_finisher(outside.clock.now())
        for instance in ours.filter(phase=Phase.DRAINING):
            if instance.takes_no_task:
                cordon(outside, instance)
            elif instance.cordoned_at:
                _uncordon(outside, instance)
        _finish(outside)


def call_off(now: datetime) -> None:
    """End each drain whose reason has gone. The next pass uncordons its worker."""
    if Instance.objects.ours().filter(phase__in=(Phase.DRAINING, Phase.STOPPING)).exists():
        with locked():
            for view, because in recalls(snapshot.load(now)):
                recall(Instance.objects.get(pk=view.key), because, now)


def recall(instance: Instance, because: str, now: datetime) -> None:
    """Call off the instance's drain, and withdraw the action behind it. Call inside `locked()`."""
    if instance.advance(Signal.DRAIN_CALLED_OFF, now):
        instance.end_reason = ""
        instance.save()
        Action.withdraw(instance.actions.filter(kind__in=REMOVES, outcome__in=UNDER_WAY), because, now)


def cordon(outside: Outside, instance: Instance) -> None:
    """Cordon the worker through Curio's web RPC, if it must take no task.

    Until that works, its supervisor is asked to stop Curio instead. Dedicated nodes are cordoned by `nodes`.
    """
    worker = _worker(instance)
    if not (outside.web and instance.takes_no_task and worker) or worker.curio_id is None:
        return
    if worker.cordoned and instance.cordoned_at:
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
            Instance.objects.filter(pk=instance.pk, phase=instance.phase).update(cordoned_at=None)
    elif outside.web:
        try:
            outside.web.uncordon(worker.curio_id)
            Worker.objects.filter(pk=worker.pk).update(cordoned=False)  # A new drain must cordon it again.
        except CurioError as error:
            logger.warning("%s", error)


def _finish(outside: Outside) -> None:
    with locked():
        now = outside.clock.now()
        state = snapshot.load(now)
        for view in state.instances:
            if not (kind := view.life.leaving):
                continue
            instance = Instance.objects.get(pk=view.key)
            waits_for = drain.waits_for(view, state, can_cordon=bool(view.cordoned_at or view.node))
            hold = state.policy.standstill
            if hold and view.life.cause not in (Cause.ORDERED, Cause.HALT):
                waits_for = f"{hold} to end"
            if waits_for:
                instance.settle(kind, Outcome.DRAINING, f"Waiting for {waits_for}.", now)
            else:
                instance.advance(Signal.DRAINED, now)
                instance.save()
                instance.settle(kind, Outcome.UNCONFIRMED, "Drained.", now)


def _choose_finisher(now: datetime) -> None:
    with locked():
        state = snapshot.load(now)
        for view in state.instances:
            if view.phase == Phase.DRAINING and not state.blind:
                view.finishing = view.is_heard(now) and drain.finishes_market(view, state)
                Instance.objects.filter(pk=view.key).update(finishing=view.finishing)


def _worker(instance: Instance) -> Worker | None:
    return Worker.objects.filter(address=instance.curio_address or "").first()
