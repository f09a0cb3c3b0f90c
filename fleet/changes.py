"""Stopping, starting, restarting and destroying, once the gate has allowed it."""

from datetime import datetime

import vast
from fleet import ledger, records, rentals
from fleet.models import Instance, Outcome, locked
from fleet.outside import Outside
from fleet.rules.repair import REBOOTED
from fleet.rules.state import Phase
from fleet.rules.steps import Cause, Kind, Step

LEAVING = {Kind.STOP: Phase.STOPPING, Kind.DESTROY: Phase.DESTROYING}


def intend(instance: Instance, step: Step, now: datetime) -> None:
    """Store what is about to happen, so that a crash before the call loses nothing. Call inside `locked()`."""
    ledger.accrue(instance, now)
    if step.kind == Kind.RESTART:
        instance.remedies, instance.remedied_at, instance.fed_since = REBOOTED, now, None
    elif step.kind == Kind.START:
        instance.enter(Phase.BOOTING, now)
        instance.resumed, instance.held, instance.probe = True, False, step.cause == Cause.PROBE
        instance.intended, instance.remedies, instance.remedied_at, instance.end_reason = "running", 0, None, ""
    else:
        if instance.phase == Phase.WORKING:
            records.note_stay(instance, now)
        if step.fault:
            records.note_failure(instance, step.fault, now)
        instance.held = step.cause == Cause.HOLD
        instance.probe, instance.end_reason = False, step.reason
        instance.enter(LEAVING[step.kind], now)
    instance.save()


def carry_out(outside: Outside, instance: Instance, kind: Kind) -> None:
    {Kind.STOP: _stop, Kind.START: _start, Kind.RESTART: _reboot, Kind.DESTROY: _destroy}[kind](outside, instance)


def pursue(outside: Outside) -> None:
    """Repeat each stop and destroy that Vast.ai has not confirmed."""
    for kind, phase in LEAVING.items():
        for instance in Instance.objects.ours().filter(phase=phase):
            if kind == Kind.DESTROY or instance.intended != "stopped":
                carry_out(outside, instance, kind)


def _destroy(outside: Outside, instance: Instance) -> None:
    try:
        outside.vast.destroy(_id(instance))
        if outside.vast.show(_id(instance)):
            raise vast.VastError("Vast.ai accepted the destroy, but still shows the instance.")
    except vast.VastError as error:
        _settle(outside, instance, Kind.DESTROY, Outcome.UNCONFIRMED, f"{error} It will be tried again.")
        return
    with locked():
        instance.refresh_from_db()
        if instance.phase != Phase.GONE:
            rentals.gone(instance, outside.clock.now())


def _stop(outside: Outside, instance: Instance) -> None:
    try:
        outside.vast.stop(_id(instance))
    except vast.VastError as error:
        _settle(outside, instance, Kind.STOP, Outcome.UNCONFIRMED, f"{error} It will be tried again.")
    else:
        _settle(outside, instance, Kind.STOP, Outcome.DONE, "Vast.ai accepted the stop.")


def _start(outside: Outside, instance: Instance) -> None:
    try:
        outside.vast.start(_id(instance))
    except vast.VastError as error:
        # The start may stay queued and bill later. It counts in full until the plan has cleared it away.
        _settle(outside, instance, Kind.START, Outcome.FAILED, str(error))
    else:
        _settle(outside, instance, Kind.START, Outcome.DONE, "Vast.ai accepted the start.")


def _reboot(outside: Outside, instance: Instance) -> None:
    try:
        outside.vast.reboot(_id(instance))
    except vast.VastError as error:
        _settle(outside, instance, Kind.RESTART, Outcome.FAILED, str(error))
    else:
        _settle(outside, instance, Kind.RESTART, Outcome.DONE, "Vast.ai is rebooting it.")


def _settle(outside: Outside, instance: Instance, kind: Kind, outcome: Outcome, result: str) -> None:
    rentals.settle(instance, kind, outcome, result, outside.clock.now())


def _id(instance: Instance) -> int:
    assert instance.ours
    assert instance.vast_id
    return instance.vast_id
