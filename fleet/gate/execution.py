"""Stopping, starting, restarting and destroying, once the gate has allowed it."""

from dataclasses import replace
from datetime import datetime, timedelta

import vast
from fleet.clients import Outside
from fleet.gate import drains
from fleet.machines import records
from fleet.models import Action, Instance, Outcome, Status, locked
from fleet.money import ledger
from fleet.rules.lifecycle import CURIO_RESTARTED, LEAVING, RUNNING, Kind, Phase, Signal
from fleet.rules.steps import Step
from fleet.sync import vast_listing

# An unanswered start or reboot is repeated once its first call can no longer be in flight, and for an hour at most.
IN_FLIGHT, REPEAT_FOR = timedelta(seconds=45), timedelta(hours=1)


def intend(instance: Instance, step: Step, now: datetime, *, drain_first: bool) -> None:
    """Store what is about to happen, so that a crash before the call loses nothing. Call inside `locked()`."""
    ledger.accrue(instance, now)
    if step.kind == Kind.RESTART:
        instance.restarts += not step.reboot
    elif step.kind == Kind.START:
        instance.settle(Kind.STOP, Outcome.DONE, "Vast.ai showed it stopped.", now)
        instance.shown, instance.end_reason = replace(instance.shown, intended="running"), ""
        instance.report = replace(instance.report, curio_running=None, round_trips=())
    else:
        if instance.phase == Phase.WORKING:
            records.note_stay(instance, now)
        if step.fault:
            records.note_failure(instance, step.fault, now)
        instance.end_reason, other = step.reason, Kind.STOP if step.kind == Kind.DESTROY else Kind.DESTROY
        instance.settle(other, Outcome.FAILED, f"A {step.kind} took its place.", now)
    instance.advance(step.event(drains=drain_first, halted=instance.halted), now)
    instance.save()


def carry_out(outside: Outside, instance: Instance, kind: Kind) -> None:
    if instance.phase == Phase.DRAINING:
        drains.cordon(outside, instance)
    # Another account's key would find no such instance, which would look like a successful destroy.
    elif not Status.get().other_account_id:
        {Kind.STOP: _stop, Kind.START: _start, Kind.RESTART: _restart, Kind.DESTROY: _destroy}[kind](outside, instance)


def pursue(outside: Outside) -> None:
    """Repeat each call that Vast.ai has not confirmed."""
    for kind, phase in LEAVING.items():
        for instance in Instance.objects.ours().filter(phase=phase):
            if kind == Kind.DESTROY or instance.shown.intended != "stopped":
                carry_out(outside, instance, kind)
    now = outside.clock.now()
    lost = Action.objects.filter(kind__in=(Kind.START, Kind.RESTART), outcome=Outcome.UNCONFIRMED)
    for action in lost.filter(updated_at__lte=now - IN_FLIGHT).select_related("instance"):
        assert action.instance
        if action.instance.phase in RUNNING and now - action.created_at <= REPEAT_FOR:
            carry_out(outside, action.instance, Kind(action.kind))
        else:
            _settle(outside, action.instance, Kind(action.kind), Outcome.FAILED, action.result)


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
        vast_listing.absent(instance, outside.clock.now(), confirmed=True)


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
    except vast.GpuTaken as error:
        # The start stays queued and may bill later, so it counts in full until the plan has cleared it away.
        _signal(outside, instance, Signal.GPU_TAKEN)
        _settle(outside, instance, Kind.START, Outcome.FAILED, str(error))
    except vast.VastError as error:
        _settle(outside, instance, Kind.START, Outcome.UNCONFIRMED, str(error))
    else:
        _signal(outside, instance, Signal.START_ACCEPTED)
        _settle(outside, instance, Kind.START, Outcome.DONE, "Vast.ai accepted the start.")


def _restart(outside: Outside, instance: Instance) -> None:
    if instance.life.remedies == CURIO_RESTARTED:
        _settle(outside, instance, Kind.RESTART, Outcome.DONE, "Its supervisor is told to restart cuzk and Curio.")
        return
    try:
        outside.vast.reboot(_id(instance))
    except vast.VastError as error:
        _settle(outside, instance, Kind.RESTART, Outcome.UNCONFIRMED, str(error))
    else:
        _signal(outside, instance, Signal.REBOOT_ACCEPTED)
        _settle(outside, instance, Kind.RESTART, Outcome.DONE, "Vast.ai is rebooting it.")


def _signal(outside: Outside, instance: Instance, signal: Signal) -> None:
    with locked():
        instance.refresh_from_db()
        instance.advance(signal, outside.clock.now())
        instance.save()


def _settle(outside: Outside, instance: Instance, kind: Kind, outcome: Outcome, result: str) -> None:
    instance.settle(kind, outcome, result, outside.clock.now())


def _id(instance: Instance) -> int:
    assert instance.ours
    assert instance.vast_id
    return instance.vast_id
